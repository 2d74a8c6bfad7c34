"""Two tables that spell the same values and name the same columns in different ways."""

import datetime
from pathlib import Path

import pandas as pd
import pytest

import openlsh
from openlsh.strings import clean, match

DAYS = [datetime.date(1984, 3, 7), datetime.date(1984, 7, 3), datetime.date(1949, 12, 31)]


def pairs_within(first, second):
    tables = (pd.DataFrame({"name": "Ann", "key": keys}) for keys in (first, second))
    links = match(*tables, metric="tfidf", text="name", within="key")
    return list(zip(links["id_a"].to_pylist(), links["id_b"].to_pylist(), strict=True))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([2108, 21080, None], ["02108", "21080", " "]),
        ([2108, 7102, 0], ['="02108"', "'07102", "000"]),
        (["Köln", "SW1A 1AA", "NA"], [" KOLN", "sw1a1aa", "na"]),
        (["A+", "A-", "-1", "1", "1.5", "15"], ["a+", "a-", "-1", "1.0", "1.5", "15"]),
        (DAYS, ["3/7/1984", "7/3/1984", "12/31/1949"]),
        (pd.to_datetime(DAYS), ["07.03.1984", "03.07.1984", "31.12.1949"]),
        (DAYS, ["07-Mar-84", "03-Jul-84", "31-Dec-49"]),
        (["2024-01-31 09:00", "2024-01-31 10:00"], ["2024-01-31 09:00", "2024-01-31 10:00"]),
    ],
)
def test_within_goes_by_value(first, second):
    assert pairs_within(first, second) == [(row, row) for row in range(len(first))]


def test_within_warns_if_the_tables_share_no_value():
    with pytest.warns(openlsh.OpenLSHWarning, match="No value in 'key' of table is also in 'key'"):
        assert pairs_within(["MA", None], ["Massachusetts", None]) == [(1, 1)]


def test_a_missing_column_gets_a_hint_that_fits_its_option(cli):
    Path("a.csv").write_text("id,name,updated\n1,Ann,2024-01-31\n")
    Path("b.csv").write_text("id,name,modified\n3,ann,2025-01-31\n")
    command = "match", "a.csv", "b.csv", "--text", "name", "--clean", "c.csv"
    run = cli(*command, "--keep", "max:updated", code=1)
    assert "under the same name" in run.err and "twice" not in run.err
    with pytest.raises(openlsh.OpenLSHError, match="give them for each"):
        match(pd.read_csv("a.csv"), pd.read_csv("b.csv"), text=["updated", "modified"])


def test_a_named_index_stays_with_its_rows_and_is_compared_only_if_asked():
    columns = {"no": [7, 8, 9], "zone": ["N", "S", "S"], "name": ["Ann", "ann", "Bo"]}
    frame = pd.DataFrame(columns).set_index(["no", "zone"])
    kept = {"no": [7, 9], "zone": ["N", "S"], "name": ["Ann", "Bo"]}
    assert clean(frame, metric="tfidf").kept.to_pydict() == kept
    assert clean(frame, metric="tfidf", within="zone").kept["no"].to_pylist() == [7, 8, 9]
    joined = match(frame[:1], frame[1:], metric="tfidf", join="outer")
    assert joined["no_a"].to_pylist() == [7, None] and joined["no_b"].to_pylist() == [8, 9]


@pytest.mark.parametrize(
    ("telling", "silent"),
    [
        (["03/04/2020", "12/25/2020"], ["03/04/2020", "04/03/2020"]),
        (["03/04/2020", "25/12/2020"], ["03/04/2020", "04/03/2020"]),
        (["04-03-07", "84-03-07"], ["04-03-07", "07-03-04"]),
        (["03/04/2020", "12/25/2020"], ["04.03.2020", "03.04.2020"]),  # Another country's way.
    ],
)
def test_dates_that_show_no_order_take_that_of_the_other_table(telling, silent):
    assert pairs_within(telling, silent) == pairs_within(silent, telling) == [(0, 0)]
