"""The process of `BackgroundTraining`, given the site's folder and, for retraining, the window in days.

It reports on its standard output, in lines of JSON.
"""

import json
import logging
import os
import sys

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.light_install import explaining_light_install
from chirpfix.site import Site


def _report(**fields: object) -> None:
    print(json.dumps(fields), flush=True)


def _report_progress(share: float) -> None:
    _report(done=share)


class _NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _report(note=record.getMessage())


def main(folder: str, window_days: str | None = None) -> None:
    if sys.platform != "win32":
        os.nice(5)  # echoes have a deadline, and training has none
    logging.getLogger("chirpfix").addHandler(_NoteHandler(logging.WARNING))
    try:
        with explaining_light_install(), Site.open(folder) as site:
            if window_days:
                from chirpfix.survey.retraining import retrain

                _report(result=retrain(site, float(window_days), progress=_report_progress).reason)
            else:
                from chirpfix.survey.models import options_in_use, train_site

                train_site(site, progress=_report_progress, **options_in_use(site))
    except (ChirpfixError, OSError) as error:
        _report(error=str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
