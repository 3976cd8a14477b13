"""What a reception's SNR says about its RSSI and its link."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

SATURATED_SNR = 7  # above this, a radio's SNR no longer follows the signal


def snr_loss_db(snr: NDArray[Any]) -> NDArray[Any]:
    """RSSI measures signal plus noise. This is how far the signal alone lies below it."""
    return np.asarray(10 * np.log10(1 + 10 ** (-snr / 10)))


def margin_db(snr: Any, sf: Any) -> Any:
    """How far a signal is above the weakest that LoRa can demodulate at this spreading factor."""
    return snr - (-7.5 - 2.5 * (sf - 7))
