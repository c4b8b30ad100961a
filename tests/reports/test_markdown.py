"""The Markdown report keeps users' text from becoming markup, and fits in a GitHub comment."""

from html import escape

from markdown_it import MarkdownIt

from deepeval_multirun import gate
from deepeval_multirun.reports.markdown import render_markdown
from deepeval_multirun.reports.summary import Summary
from deepeval_multirun.results import to_records
from tests.support.records import voted


def test_text_stays_text():
    hostile = "a|b\\|c `d` <img src=x> [link](x) @everyone\n# title **bold** \x1b[31m\\"
    markdown = render_markdown(Summary(to_records([voted(hostile, [0] * 5, reason=hostile)])))
    html = MarkdownIt().enable("table").render(markdown)
    assert (html.count("<h3>"), html.count("<li>")) == (1, 4)
    assert html.count("**bold**") == 2
    assert not any(tag in html for tag in ("<img", "<a ", "<h1", "<strong>bold", "\x1b"))


def test_it_stays_within_the_size_of_a_github_comment():
    def suite(*patterns):
        names = [f"{n} {'😀' * 5000}" for n in range(300)]
        return to_records(voted(name, patterns[n % 2], reason=name) for n, name in enumerate(names))

    records = suite([0] * 20, [1] * 11 + [0] * 9)
    markdown = render_markdown(
        Summary(records, gate.compare(records, gate.entries_of(suite([1] * 20, [1] * 20))))
    )
    assert markdown.startswith("## LLM tests RED: 150 broken.")
    told = markdown.count("### Broken")
    assert (told > 0, f"And {150 - told} more." in markdown) == (True, True)
    assert len(markdown.encode()) < 65_536


def test_prose_reads_as_written_and_links_to_nothing():
    text = "Is *this* <b>it</b> & [that](x)? a_b_c | `d` $1 ~~no~~ \\ @team #12 www.a.b http://a.b"
    records = to_records([voted("a", [0] * 5, question=text, standing="BROKEN")])
    html = MarkdownIt().enable("strikethrough").render(render_markdown(Summary(records)))
    assert f"<strong>Input:</strong> {escape(text)}</li>" in html.replace("\u200b", "")
    assert not any(link in html for link in ("@team", "#12", "www.", "http://"))
