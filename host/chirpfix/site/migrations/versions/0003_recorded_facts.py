"""Record what version 2 left to be guessed."""

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    pass
