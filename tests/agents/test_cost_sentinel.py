"""cost-sentinel: exports as people save them, the figures, Fleet's own runs and the alert."""

import json
from datetime import date
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleet.tools.loading import load_function
from tests.support.files import write
from tests.support.local_agents import AGENTS, Desk, hire
from tests.support.server import Http, call
from tests.support.team import turns

CELLS = AGENTS / "cost-sentinel/tools/cells.py"
PLAIN = "date,service,cost\n2025-03-01,a,1200.50 EUR\n2025-03-14,b,-0.25 EUR\n"


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    return Desk("cost-sentinel", tmp_path_factory.mktemp("costs"))


def report(desk, text):
    write(desk.root, {"usage.csv": text})
    return desk.outcome("cost_report").content


@pytest.mark.parametrize(
    "text",
    [
        PLAIN.encode("utf-8-sig"),
        PLAIN.replace("1200.50 EUR", "１２００．５０ ＥＵＲ"),
        PLAIN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        "sep=;\nDatum;Kosten\n01.03.2025;1.200,50 €\n14.03.2025;-0,25 €\nSumme;1.200,25 €\n".encode("cp1252"),
        'Usage, March\n\nDate,Cost (EUR),\n3/1/2025 1:00 PM,"1,200.50",\n,,\n3/14/2025,(0.25),\nBy Ann\n',
        "day|amount|currency\n1 Mar 2025|1\u202f200,5|eur\nMarch 14th, 2025|−2,5E-1|EUR\n",
        "start_time,cost_eur\n1740787200,1'200.50\nstart_time,cost_eur\n20250314,0.25-\n",
        PLAIN + "2025-03-14,Total,1200.25 EUR\n",
    ],
)
def test_every_way_of_saving_gives_the_same_total(desk, text):
    found = report(desk, text)
    assert "Total: 1200.25 EUR, from 2025-03-01 to 2025-03-14." in found
    assert "own total" not in found


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("date;cost\n2025-03-01;1.250", 'line 2: the cost "1.250" is ambiguous. Set vars.decimal_mark'),
        ("date,cost\n01/02/2025,1", '"dmy" for 2025-02-01 or "mdy" for 2025-01-02'),
        ("date,cost\n13/02/2025,1\n02/13/2025,1", 'line 3: the date "02/13/2025" is not written like'),
        ("date;cost\n2025-03-01;1.5\n2025-03-02;1,5", 'line 3: the cost "1,5" is not written like'),
        ("date,cost\n2025-03-01,12,50", "line 2 has more cells"),
        ("date,cost,note\n2025-03-01,1,200.50,", "line 2 has more cells"),
        ("date,cost,currency\n2025-03-01,12,50", "is not a currency"),
        ("date,cost\n,cents\n2025-03-01,12", "a unit or a second header"),
        ("date,cost EUR\n2025-03-01,1\ndate,cost USD\n2025-03-01,1", "a unit or a second header"),
        ("date,cost\n2025-03-01,10²", "cannot be read"),
        ("date,cost\n2025-03-01,1.2k", '"1.2k" cannot be read'),
        ("date,cost\n2025-02-30,1", '"2025-02-30" cannot be read'),
        ("date,cost\n2025-03-01,1\n,5", 'line 3: the date "" cannot be read'),
        ('date,item,cost\n2025-03-01,"a,1\n2025-03-02,b,2', "quotation marks"),
        ("date,cost,amount\n2025-03-01,1,2", 'could be "cost" or "amount"'),
        ("date,cost (cents)\n2025-03-01,100", "cost_columns"),
        ("date,cost,currency\n2025-03-01,$1,EUR", "both $ and EUR"),
    ],
)
def test_what_could_be_misread_is_refused_with_its_line(desk, text, said):
    found = report(desk, text)
    assert said in found and "Total" not in found


def test_settings_settle_what_is_ambiguous(tmp_path):
    settings = {"decimal_mark": ",", "date_order": "dmy", "cost_columns": {"cost": "Net"}}
    found = report(Desk("cost-sentinel", tmp_path, **settings), "date;net\n01/02/2025;1,250")
    assert "Total: 1.25 (currency not stated), from 2025-02-01" in found


def test_currencies_stay_apart_and_gaps_and_wrong_totals_are_named(desk):
    found = report(desk, "date,cost\n2025-03-01,€1\n2025-03-01,£2\n2025-03-02,N/A\nTotal,9")
    assert "at least 1.00 EUR" in found and "at least 2.00 GBP" in found and "no overall total" in found
    assert "not counted: line 4" in found and "own total, 9, is not the sum" in found


def test_an_item_that_may_be_a_total_is_counted_and_named(desk):
    found = report(desk, "date,item,cost\n2025-03-01,a,1\n2025-03-01,Daily total,1")
    assert "Total: 2.00" in found and "named like a total: line 3" in found


def test_the_total_is_exact_and_a_spike_and_a_forecast_follow(desk):
    rows = "".join(f"2024-02-0{day},disk,$0.10\n" for day in (1, 2, 3))
    assert report(
        desk, f"date,model,cost\n{rows}2024-02-05,gpu,$0.700000000000000000000000000001"
    ).splitlines()[1:] == [
        "Total: 1.000000000000000000000000000001 $, from 2024-02-01 to 2024-02-05.",
        "Largest items: gpu 0.700000000000000000000000000001, disk 0.30.",
        "Spike on 2024-02-05: 0.700000000000000000000000000001 $, against a usual 0.10. "
        "Its largest item is gpu.",
        "Forecast for 2024-02-01 to 2024-02-29: 5.80 $, from 1.000000000000000000000000000001 in 5 days.",
    ]


@given(st.integers(-(10**12), 10**12), st.integers(0, 5), st.sampled_from([",.", ".,", " ,", "'."]))
def test_an_amount_reads_back_under_the_mark_that_wrote_it(digits, places, marks):
    amount = Decimal(digits).scaleb(-places)
    written = f"{amount:,f}".translate(str.maketrans(",.", marks))
    assert load_function(CELLS, "amounts")(written)[marks[1]] == amount


@given(st.dates(date(2000, 1, 1), date(2099, 1, 1)))
def test_a_day_reads_back_under_the_order_that_wrote_it(day):
    for order, form in (
        ("dmy", "%d.%m.%y"),
        ("mdy", "%m/%d/%Y"),
        ("mdy", "%d-%b-%y"),
        ("dmy", "%Y-%m-%dT10:00Z"),
    ):
        assert load_function(CELLS, "days")(day.strftime(form))[order] == day


def test_a_run_with_no_price_is_never_counted_as_free(tmp_path):
    desk = Desk("cost-sentinel", tmp_path)
    assert "No past run" in desk.error("fleet_run_costs")
    for name, usd in ("a", None), ("b", 0.1 + 0.2):
        run = {
            "run_id": name,
            "started_at": "2025-03-01T10:00:00Z",
            "usage_by_agent": {"scout": {"usd": usd}},
        }
        write(desk.home.state, {f"runs/{name}/report.json": json.dumps(run)})
        found = desk("fleet_run_costs")
        assert "not counted: scout in run a" in found
        assert ("Total: at least 0.30 USD" in found) if usd else ("Total" not in found)


def test_an_alert_names_its_missing_setting_and_follows_no_redirect(tmp_path, serve, desk):
    assert "COST_WEBHOOK_URL is not set" in desk.error("send_alert", text="x")
    hook = serve(lambda seen: Http(307, headers={"Location": "/other"}))
    said = Desk("cost-sentinel", tmp_path, cost_webhook=f"{hook.origin}/secret").error("send_alert", text="x")
    assert "307" in said and "secret" not in said and len(hook.seen) == 1


def test_a_run_sends_an_alert_only_once_it_is_approved(team, serve):
    hook = serve(lambda seen: Http())
    alert = [call("send_alert", text="<!channel> 95.15")]
    hire(
        team,
        "cost-sentinel",
        "march",
        turns([call("cost_report")], alert, "125.75 USD; spike on 2025-03-04."),
    )
    env = {"COST_WEBHOOK_URL": hook.origin}
    assert (team.run("--agent", "cost-sentinel", env=env).json["status"], hook.seen) == ("waiting", [])
    assert team.run("--agent", "cost-sentinel", "--approve", "send_alert", env=env).json["status"] == "done"
    assert [seen.body for seen in hook.seen] == [{"text": "&lt;!channel&gt; 95.15"}]
