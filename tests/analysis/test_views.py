from html.parser import HTMLParser

import pytest

import agentbench as ab
from support.results import run_of

MARKUP = '</pre></td><script>alert("x")</script><img src=x> &amp; $a$'


class Page(HTMLParser):
    def __init__(self, value):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(value._repr_html_())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def values_of(run):
    return [run.results[0], run, run.summary(), ab.compare(run, run)]


def test_text_from_agents_and_tasks_stays_text():
    each = {
        "stdout": MARKUP,
        "grade": ab.Grade(1, True, MARKUP),
        "journal": ab.Journal(tool_uses={"<img src=x>": 1}),
    }
    for value in values_of(run_of({MARKUP: "P"}, agent=MARKUP, each=each)):
        page = Page(value)
        assert "<img src=x>" in page.text
        assert not page.tags & {"script", "img"}
    assert Page(ab.TrialResult(task_id="t", stderr=MARKUP)).text.endswith(MARKUP)


def test_views_of_a_large_run_stay_short():
    run = run_of(["PF"] * 2500, each={"stdout": "x" * 8192, "warnings": ("y" * 9000,)})
    for value in values_of(run):
        assert len(repr(value)) < 150
        assert len(value._repr_html_()) < 30_000
    assert "The first 30 of 2,500 tasks" in Page(run).text


def test_measured_and_claimed_costs_are_shown_apart():
    run = run_of("PF", each={"usage": ab.Usage(cost_usd=2), "journal": ab.Journal(cost_usd=0.0031)})
    assert "Measured costmean $2.00" in Page(run.summary()).text
    assert "Claimed costmean $0.0031" in Page(run.summary()).text
    assert "Measured usage$2.00" in Page(run.results[0]).text
    assert "Claimed usage$0.0031" in Page(run.results[0]).text


@pytest.mark.parametrize(("letter", "verdict"), [("?", "ungraded"), (".", "not run")])
def test_a_trial_with_no_verdict_is_not_shown_as_failed(letter, verdict):
    run = run_of(letter)
    assert verdict in Page(run.results[0]).text
    assert "failed" not in Page(run.results[0]).text
    assert "unknown: no trial is graded" in Page(run).text


def test_a_comparison_reads_as_a_sentence():
    comparison = ab.compare(run_of("PPPPPPF?"), run_of("FFFFFFFP"))
    assert repr(comparison).startswith("<Comparison: +85.7 points (95% interval +")
    assert repr(comparison).endswith("p = 0.031; 6 won, 0 lost, 1 tied, 1 dropped>")
    assert "Dropped (1)task-7" in Page(comparison).text
