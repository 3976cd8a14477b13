from unittest import mock

import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from chirpfix.core.messages import Messages

RECEPTIONS = st.lists(
    st.tuples(
        st.sampled_from("1234"),
        st.sampled_from("abc"),
        st.sampled_from([-90.0, -80.0]),
        st.sampled_from([1.0, 2.0]),
    ),
    min_size=1,
)
COLUMNS = ["message", "gateway", "rssi", "snr"]


@given(RECEPTIONS, st.integers(1, 5), st.booleans())
def test_each_message_keeps_each_gateways_strongest_reception(receptions, part_size, is_in_order):
    receptions = sorted(receptions, key=lambda row: row[0]) if is_in_order else receptions
    with mock.patch("chirpfix.core.messages.MESSAGES_PER_PART", part_size):
        messages = Messages.from_receptions(pl.DataFrame(receptions, COLUMNS, orient="row"))
        parts = list(messages.parts())
    assert messages.table["message"].to_list() == list(dict.fromkeys(row[0] for row in receptions))
    strongest = {row[:2]: row for row in sorted(receptions)}
    assert sorted(messages.receptions()[COLUMNS].rows()) == list(strongest.values())
    assert pl.concat(part.receptions() for part in parts).equals(messages.receptions())
