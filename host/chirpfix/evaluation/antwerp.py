"""The whole Antwerp set of 2018/19 (Aernouts, Berkvens, Van Vlaenderen and Weyn; CC BY 4.0)."""

import hashlib
from pathlib import Path

from chirpfix.core.download import download
from chirpfix.core.errors import ChirpfixError
from chirpfix.core.output import write_atomically
from chirpfix.core.paths import cache_folder

URL = "https://zenodo.org/records/3904158/files/lorawan_antwerp_2019_dataset.csv?download=1"
SHA256 = "870abe60a4bd81f31ede6f269b6bc6329e05d2731343dff7015bae1a61218446"
# The outdoor paper's mean and median error in metres on it, and its milliseconds per query.
PUBLISHED = {
    "Plain 1-NN": (375.6, 169.3, 2518.2),
    "Strongest gateway": (375.5, 167.7, 306.4),
    "K-means": (379.7, 174.7, 28.2),
    "K-means, outliers removed": (378.8, 168.0, 26.8),
}
_MAX_BYTES = 200_000_000


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def whole_set(url: str = URL, sha256: str = SHA256) -> Path:
    """The file, fetched once. Only what matches `sha256` is kept."""
    path, sha256 = cache_folder() / "antwerp.csv", sha256.lower()
    if path.exists() and digest(path) == sha256:
        return path
    content = download(url, _MAX_BYTES, "Fetch the set another way, and give it as FILE.")
    if (found := hashlib.sha256(content).hexdigest()) != sha256:
        raise ChirpfixError(f"{url} is damaged or another file: its SHA-256 is {found}, not {sha256}.")
    write_atomically(path, content)
    return path
