"""Running a lookup on the host or on MicroPython. Imports no TensorFlow or scikit-learn."""
