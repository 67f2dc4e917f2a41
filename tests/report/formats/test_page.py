"""The page, in a real browser."""

import json
import re
import shutil
import zlib
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import pages
from tests.support.pages import LONG_NAMES, MARKUP, ODD_NAME, REMEMBERS
from tests.support.results import COUNTEREXAMPLE

DESKTOP, PHONE = {"width": 1280, "height": 720}, {"width": 360, "height": 700}
PAPER = {"width": 703, "height": 1017}
"""A4 without the page's margins. Letter is wider."""
SHOWN_ROWS = "#grid tbody tr:not([hidden])"


@pytest.fixture(scope="module")
def new_tab(missing):
    """Return a function that opens a tab in the one browser. No page may load anything, or cause an error or alert."""
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not program:
        missing("Chromium is not installed.")
    faults = []

    def open_tab():
        tab = context.new_page()
        tab.on("console", lambda message: faults.append(message.text))
        tab.on("pageerror", faults.append)
        tab.on("dialog", faults.append)
        tab.on(
            "request", lambda request: re.fullmatch("file:.*/report.html", request.url) or faults.append(request.url)
        )
        return tab

    with sync_playwright() as playwright:
        context = playwright.chromium.launch(executable_path=program).new_context(viewport=DESKTOP)
        context.grant_permissions(["clipboard-read", "clipboard-write"])
        context.add_init_script(path=Path(pages.__file__).with_name("measure.js"))
        yield open_tab
    assert faults == []


@pytest.fixture(scope="module")
def show(new_tab, shared_folder):
    """Return a function that loads a small run's page afresh, always in the same tab."""
    tab = new_tab()

    def load(write, address=""):
        tab.bring_to_front()
        tab.goto("about:blank")
        tab.emulate_media(media="null", color_scheme="light")
        tab.set_viewport_size(DESKTOP)
        tab.goto(pages.page_of(write, shared_folder).as_uri() + address)
        return tab

    return load


@pytest.fixture(scope="module")
def large_tab(new_tab, shared_folder):
    tab = new_tab()
    tab.goto(pages.page_of(pages.large_run, shared_folder).as_uri())
    return tab


@pytest.fixture
def large(large_tab):
    """The page of 210 tasks by 12 models. It is loaded once, and put back as it was after each test."""
    large_tab.bring_to_front()
    yield large_tab
    large_tab.emulate_media(media="null")
    large_tab.set_viewport_size(DESKTOP)
    large_tab.evaluate("location.hash = ''; for (const box of [window, grid.parentElement]) box.scrollTo(0, 0)")
    expect(large_tab.locator("#shown")).to_have_text("210 tasks")


def report_json(page):
    """Return the report.json that was written beside a page."""
    return json.loads(Path(page.url.split("#")[0].removeprefix("file://")).with_name("report.json").read_text())


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_text_contents()]


def shown_numbers(page):
    """Return the numbers of the tasks that the matrix shows."""
    return {int(re.search(r"\d+", title)[0]) for title in texts(page, f"{SHOWN_ROWS} th button")}


def task_number(task_id):
    return int(task_id.rpartition("-")[2], 16)


def fixes(page):
    """Return each model's score by the task's number, from report.json."""
    rows = report_json(page)["leaderboard"]
    return {row["contestant"]: {task_number(k): v for k, v in row["scores"].items()} for row in rows}


def is_in_view(locator):
    return locator.evaluate("measure.isInView")


def opened(page):
    """Wait until the dialog is open, as its content is unpacked first, and return it."""
    expect(page.locator("dialog")).to_be_visible()
    return page.locator("dialog")


def focused(page):
    return page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.textContent")


def test_it_opens_with_the_answer(show):
    page = show(pages.winner_run)
    assert texts(page, "#answer strong") == ["Use strong."]
    assert texts(page, "#leaderboard tbody .tag") == ["use", "stopped early"]
    assert "24 tasks from demo, dated 2025-01-01 to 2025-06-11" in page.locator("#provenance").inner_text()
    assert not page.locator("#pairs table").is_visible()


def test_the_answer_the_table_and_the_chart_fit_the_first_screen(large, show):
    for page in (large, show(pages.winner_run)):
        for part in ("#answer", "#leaderboard", "#costs"):
            box = page.locator(part).bounding_box()
            assert 0 < box["y"] < box["y"] + box["height"] <= DESKTOP["height"]


def test_a_limit_that_may_have_decided_the_order_comes_first(show):
    page = show(pages.limited_run)
    for size in (DESKTOP, PHONE):
        page.set_viewport_size(size)
        caveat, advice = (page.locator(one).first.bounding_box()["y"] for one in (".caveat", "#answer"))
        assert caveat < advice
    assert "max-steps" in page.locator(".caveat").inner_text()


def test_a_model_with_too_few_tasks_has_no_chance_and_no_dot(show):
    page = show(pages.limited_run)
    assert re.fullmatch(r"8?late not judged 100% \(2/2\) - .*", texts(page, "#leaderboard tbody tr")[-1])
    assert page.locator("#costs circle").count() == 7


def test_attempts_that_were_left_out_are_no_errors(show):
    page = show(pages.winner_run)
    assert page.get_by_role("button", name=re.compile("^dropped on .*: left out by stop-early")).count() == 9
    assert page.locator("#grid :is(.error, .skipped)").count() == 0
    page.locator("#grid .left-out").first.click()
    opened(page)
    assert texts(page, "#attempt-body .verdict") == ["left out by stop-early"]
    assert "Its change" not in texts(page, "#attempt-body h3")


def test_the_cost_chart_has_the_figures_of_the_recommendation(large):
    choice = report_json(large)["recommendation"]
    dots = large.locator("#costs g").evaluate_all(
        """(all) => Object.fromEntries(all.map((g) => {
            const { x, y } = g.querySelector("circle").getBoundingClientRect();
            return [g.querySelector("title").textContent.split(": ")[0], { x, y, kind: g.classList[0] }];
        }))"""
    )
    assert sorted(dots, key=lambda name: dots[name]["x"]) == sorted(dots, key=choice["costs"].get)
    assert sorted(dots, key=lambda name: -dots[name]["y"]) == sorted(dots, key=choice["rates"].get)
    assert (dots[choice["best"]]["kind"], dots[choice["best_buy"]]["kind"]) == ("use", "best-buy")


def test_memory_is_answered_for_each_model(large):
    answers = dict(zip(texts(large, "#drops tbody th"), texts(large, "#drops td:first-of-type"), strict=True))
    assert (answers[REMEMBERS], answers["model-2"], answers[LONG_NAMES[1]]) == ("yes", "no", "unknown cutoff")
    assert texts(large, "#drops .suspect") == ["yes"]


def test_the_timeline_has_bars_for_many_tasks_and_marks_for_few(large, show):
    strip = large.locator("#timeline > div", has_text=REMEMBERS)
    tooltips = texts(strip, ".period")
    assert len(tooltips) <= 21
    assert sum(int(re.search(r"of (\d+) task", text)[1]) for text in tooltips) == len(fixes(large)[REMEMBERS])
    assert strip.locator(".period").evaluate_all("measure.overlaps") == 0
    assert len(texts(show(pages.winner_run), "#timeline :is(text.solved, text.unsolved)")) == 24 + 24 + 15


def test_sorting(large, show):
    large.locator("#figures [data-first]").first.click()
    names = [text.split()[0] for text in texts(large, "#figures tbody th")]
    assert names[:5] == ["model-2", "model-10", *LONG_NAMES]

    page = show(pages.winner_run)
    for expected in (["dropped", "weak", "strong"], ["strong", "weak", "dropped"]):
        page.get_by_role("button", name="Cost in all", exact=True).or_(page.locator("[aria-sort] button")).click()
        assert [text.split()[0] for text in texts(page, "#figures tbody th")] == [*expected, "builtin/gold"]


def test_search(large):
    search = large.locator("input[type=search]")
    search.fill("EMPTY paging")
    assert shown_numbers(large) == set(range(0, 210, 35))
    assert large.locator("#shown").inner_text() == "6 of 210 tasks"
    search.fill('"in case 20" fix')
    assert shown_numbers(large) == {20, *range(200, 210)}
    search.fill("src/module_7.py")
    assert shown_numbers(large) == set(range(7, 210, 50))
    search.fill("no such (task")
    assert large.locator("#no-task").is_visible()
    large.locator("#clear").click()
    assert (large.locator(SHOWN_ROWS).count(), search.input_value()) == (210, "")


def test_a_long_matrix_shows_its_newest_rows_and_searches_all(show):
    tab = show(pages.long_run, "#of=b")
    assert (shown_numbers(tab), tab.locator("#shown").inner_text()) == (set(range(50, 300)), "300 of 300 tasks")
    tab.locator("input[type=search]").fill('"in case 7,"')
    assert (shown_numbers(tab), tab.locator("#more-rows").is_visible()) == ({7}, False)
    tab.locator("input[type=search]").fill("")
    tab.locator("#more-rows button").click()
    assert (shown_numbers(tab), tab.locator("#more-rows").is_visible()) == (set(range(300)), False)
    assert tab.locator(f"{SHOWN_ROWS} td:not([hidden])").count() == 300


def test_filters(large):
    scores = fixes(large)
    large.select_option("[name=show]", "nobody")
    unsolved = {n for n in range(210) if not any(own.get(n) for own in scores.values())}
    assert shown_numbers(large) == unsolved
    large.select_option("[name=repository]", "shop")
    large.select_option("[name=label]", "feature")
    assert shown_numbers(large) == unsolved & set(range(0, 210, 30)) != set()

    large.select_option("[name=show]", "one")
    large.select_option("[name=second]", LONG_NAMES[2])
    large.select_option("[name=label]", "")
    first, second = scores["model-2"], scores[LONG_NAMES[2]]
    assert shown_numbers(large) == {n for n in first.keys() & second.keys() if first[n] != second[n] and n % 3 == 0}
    assert texts(large, "#grid th.column:not([hidden])") == ["model-2", LONG_NAMES[2]]


def test_each_count_of_a_pair_leads_to_its_tasks(show):
    page = show(pages.repeats_run)
    page.locator("#pairs summary").click()
    links = page.locator("#pairs td a").all()
    assert len(links) == 3
    for link in links:
        link.click()
        assert page.locator(SHOWN_ROWS).count() == int(link.inner_text())
        assert is_in_view(page.locator("#shown"))
    for _ in links:
        page.go_back()
    assert page.locator("#grid tr[hidden]").count() == 0


def test_each_count_of_a_cause_leads_to_its_attempts(show):
    page = show(pages.repeats_run)
    links = page.locator("#causes td a").all()
    assert len(links) == 6
    for link in links:
        link.click()
        shown = page.locator(f"#grid [data-cause={page.input_value('[name=cause]')}]:visible")
        assert shown.count() == int(link.inner_text())
        assert page.locator(SHOWN_ROWS).count() < 6


def test_a_link_with_an_unknown_model_says_so(show):
    page = show(pages.repeats_run, "#show=better&first=gone&second=careful")
    assert "“gone”" in page.locator("#unknown").inner_text()
    assert is_in_view(page.locator("#unknown"))
    assert "the model “gone”" in opened(show(pages.repeats_run, "#task=demo-00000001&model=gone")).inner_text()


def test_the_keys_scroll_an_attempt_after_a_change_of_model_and_its_link_is_copied(show):
    page = show(pages.repeats_run, "#task=demo-00000003&model=careful")
    page.set_viewport_size({"width": 1280, "height": 400})
    opened(page).get_by_role("link", name=f"{ODD_NAME} #2").click()
    expect(page.locator("#attempt-body")).to_contain_text(f"{ODD_NAME}, attempt 2")
    page.keyboard.press("PageDown")
    page.wait_for_function("document.getElementById('attempt-body').scrollTop > 0", timeout=5000)
    page.get_by_role("button", name="Copy link").click()
    expect(page.locator("#copy-link")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == page.url


def test_the_address_keeps_the_filters(show):
    page = show(pages.repeats_run)
    page.select_option("[name=show]", "better")
    page.select_option("[name=first]", ODD_NAME)
    page.select_option("[name=second]", "careful")
    again = show(pages.repeats_run, "#" + page.url.partition("#")[2])
    assert shown_numbers(again) == {5}
    assert is_in_view(again.locator("#shown"))
    assert len(shown_numbers(show(pages.repeats_run, "#show=constructor&label=x&first=%"))) == 6


def test_an_attempt_leads_with_the_bug_and_has_its_change_and_steps(show):
    page = show(pages.repeats_run)
    page.get_by_role("button", name="careful on Fix bug number 3, attempt 2: fail").click()
    opened(page)
    assert texts(page, "dialog h2") == ["Fix bug number 3"]
    assert texts(page, "#attempt-body > :first-child pre") == [
        "assert boxes(10) == 3 assert 2 == 3 + where 2 = boxes(10)"
    ]
    assert texts(page, "dialog .diff .added") == ["+x = 3", "+x = 2"]
    assert texts(page, "dialog li") == ["t::a"]
    assert texts(page, "dialog [data-kind=command] pre") == ["cat lib.py"] * 2


def test_a_counterexample_has_its_own_mark_and_stands_beside_the_diff(show):
    page = show(pages.repeats_run)
    marks = dict(page.locator("#grid .pass").evaluate_all("(all) => all.map((one) => [one.title, one.textContent])"))
    assert marks == {"pass, confirmed": "✓", "pass with a counterexample": "≠", "pass, not checked": "✓?"}
    page.get_by_role("button", name="pass with a counterexample").first.click()
    opened(page)
    assert texts(page, ".counterexamples pre") == [COUNTEREXAMPLE]
    assert page.locator(".counterexamples + .pair .diff").count() == 2
    assert "6 lines changed, against 2 in the human fix" in page.locator("dialog").inner_text()


def test_an_attempt_has_an_address_that_opens_it(show):
    page = show(pages.repeats_run)
    page.get_by_role("button", name=f"{ODD_NAME} on Fix bug number 2, attempt 3").click()
    again = show(pages.repeats_run, "#" + page.url.partition("#")[2])
    for _ in ("as linked", "as reloaded"):
        assert f"{ODD_NAME}, attempt 3 unusable diff" in opened(again).inner_text()
        again.reload()
    again.get_by_role("button", name="Close").click()
    expect(again).to_have_url(re.compile("report.html$"))
    assert texts(show(pages.repeats_run, "#task=__proto__&model=a"), "dialog[open] h2") == ["Not in this report"]


def test_back_closes_an_attempt_and_then_leaves_the_page(show):
    page = show(pages.repeats_run)
    dialog = page.locator("dialog")
    page.get_by_role("searchbox").fill("number 3")
    cell = page.locator(f"{SHOWN_ROWS} button.fail").first
    cell.click()
    dialog.get_by_role("link", name=f"{ODD_NAME} #2").click()
    expect(page.locator("#attempt-body")).to_contain_text(f"{ODD_NAME}, attempt 2")
    dialog.get_by_role("link", name="Human fix").click()
    expect(page.locator("dialog .diff .added")).to_have_text(["+x = 2"])
    page.go_back()
    expect(dialog).to_be_hidden()
    expect(page.locator(f"{SHOWN_ROWS} th button")).to_be_focused()
    assert shown_numbers(page) == {3}
    page.go_forward()
    expect(dialog).to_be_visible()

    page.keyboard.press("Escape")
    expect(page).to_have_url(re.compile(r"#search=number\+3$"))
    page.go_back()
    assert page.url == "about:blank"


def test_the_matrix_is_one_tab_stop_in_which_the_arrow_keys_move(large):
    def press(*keys):
        for key in keys:
            large.keyboard.press(key)
        return focused(large)

    large.focus("[name=of]")
    press("Tab")
    assert press("Control+Home") == "Fix logging in case 209"
    assert press("ArrowRight", "ArrowRight", "ArrowDown").startswith("model-10 on Fix caching in case 208: ")
    assert press("PageDown", "ArrowUp", "ArrowLeft").startswith("model-2 on Fix logging in case 199: ")
    last = press("Control+End")
    assert last.startswith("vendor/model-7 on Fix paging in case 0")
    assert press("ArrowDown", "ArrowRight") == last
    above = press("PageUp", "PageUp")
    assert is_in_view(large.locator("#grid :focus"))
    assert is_in_view(large.locator("#grid th.column").last)

    press("Enter")
    opened(large)
    assert texts(large, "dialog[open] h2") == ["Fix paging in case 20"]
    press("Escape")
    expect(large).not_to_have_url(re.compile("task="))
    assert focused(large) == above
    press("Tab")
    assert large.locator("#grid :focus").count() == 0
    assert press("Shift+Tab") == above


def test_the_arrow_keys_reach_repeats_and_skip_what_a_filter_hides(show):
    page = show(pages.repeats_run, "#show=error")
    page.focus("#clear")
    for key in ("Tab", "ArrowRight", "ArrowRight", "ArrowRight", "ArrowDown"):
        page.keyboard.press(key)
    assert focused(page) == "careful on Fix bug number 5, attempt 3: error"


def test_a_phone_shows_the_answer_and_the_costs_and_where_a_table_scrolls(large):
    large.set_viewport_size(PHONE)
    assert large.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert is_in_view(large.locator("#answer"))
    for advice in ("use", "best-buy"):
        assert is_in_view(large.locator(f"#leaderboard .{advice} td").last)
    assert large.locator("#costs :is(circle, .label)").evaluate_all("measure.overlaps") <= 1

    frame = large.locator("#details .frame").first
    expect(frame).to_have_class(re.compile("has-more"))
    assert "Scroll for more" in frame.evaluate("(frame) => getComputedStyle(frame, '::before').content")
    frame.locator(".scroll").evaluate("(box) => { box.scrollIntoView(); box.scrollLeft = box.scrollWidth; }")
    expect(frame).not_to_have_class(re.compile("has-more"))
    assert is_in_view(frame.locator("tbody th").first)


def test_an_attempt_fits_a_phone(show):
    page = show(pages.markup_run)
    page.set_viewport_size(PHONE)
    page.locator("#grid button.fail").click()
    opened(page)
    assert page.locator("#attempt-body").evaluate("(box) => box.scrollWidth") <= PHONE["width"]
    assert is_in_view(page.get_by_role("button", name="Close"))
    assert is_in_view(page.locator(".failure pre"))


def assert_prints_whole(page):
    on_screen = len(texts(page, "#arena thead th")) - len(texts(page, "#pairs thead th"))
    page.set_viewport_size(PAPER)
    page.emulate_media(media="print")
    assert page.evaluate("measure.cutOff()") == []
    assert page.evaluate("document.documentElement.scrollWidth") <= PAPER["width"]
    assert page.locator("#arena thead th:visible").count() == on_screen
    assert set(page.locator("figure").evaluate_all("(all) => all.map((one) => getComputedStyle(one).breakInside)")) == {
        "avoid"
    }


def test_print_keeps_every_column_of_a_large_run(large):
    assert "2.1M" in texts(large, ".sorted td")
    assert_prints_whole(large)


@pytest.mark.parametrize("write", [pages.winner_run, pages.repeats_run, pages.limited_run])
def test_print_keeps_every_column(show, write):
    assert_prints_whole(show(write))


def scale_of(pdf):
    """Return the scale at which Chromium drew the first sheet of a PDF. At full size, a pixel is 0.75 points."""
    drawing = zlib.decompress(re.search(rb"stream\n(.*?)\nendstream", pdf, re.DOTALL)[1])
    of_device, of_content = re.findall(rb"^([\d.]+) .* cm$", drawing, re.MULTILINE)[:2]
    return float(of_device) * float(of_content) / 0.75


def test_a_matrix_with_upright_names_fits_real_paper(show):
    # Chromium shrinks every sheet if anything is too wide, and cuts off the rest. Emulated print does not show that.
    assert scale_of(show(pages.limited_run).pdf(format="A4")) == pytest.approx(1, abs=0.001)


def test_print_names_the_filters_or_has_only_the_open_attempt(show):
    page = show(pages.repeats_run, "#show=nobody&search=bug")
    page.emulate_media(media="print")
    assert page.locator("#chosen-filters").inner_text() == "“bug” · Solved by nobody"
    page.locator(f"{SHOWN_ROWS} button.fail").first.click()
    opened(page)
    assert page.locator("#attempt-body").is_visible()
    assert not page.locator("#leaderboard").is_visible()


def test_it_follows_the_dark_setting_except_in_print(show):
    page = show(pages.winner_run)
    colours = []
    for media, scheme in (("screen", "light"), ("screen", "dark"), ("print", "dark")):
        page.emulate_media(media=media, color_scheme=scheme)
        colours.append(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert colours[0] == colours[2] != colours[1]


def test_markup_shows_as_text(show):
    page = show(pages.markup_run)
    for section in ("#leaderboard", "#causes", "#details", "#memory", "#grid"):
        assert f"m{MARKUP}" in page.locator(section).inner_text()
    page.get_by_role("searchbox").fill(f"0{MARKUP}")
    page.locator(f"{SHOWN_ROWS} button.fail").click()
    # The title, the name twice, the assertion, both diffs, the test's id, the log, and two commands with their output.
    assert opened(page).text_content().count(MARKUP) == 12
    assert page.locator("#arena img").count() == 0


def test_an_anonymous_page_says_so_and_is_whole(show):
    page = show(pages.anonymous_run)
    assert "This report is anonymous" in page.locator(".notice").inner_text()
    assert is_in_view(page.locator(".notice"))
    for cell in page.locator("#grid tbody button").all():
        cell.click()
        assert "An anonymous report has no source code." in opened(page).inner_text()
        assert "hidden" not in "".join(page.locator("dialog, #method").all_inner_texts())
        page.go_back()


def test_a_single_model_has_its_rate_first_and_no_pick(show):
    page = show(pages.anonymous_run)
    assert texts(page, "#answer strong") == ["a fixed 33% of 3 tasks, at $0.40 a task."]
    assert page.locator("#leaderboard .tag, #costs").count() == 0


def test_a_run_with_only_errors_says_so(show):
    page = show(pages.errors_run, "#show=nobody")
    assert "nothing to compare" in page.locator("#finding").inner_text()
    assert page.locator("#shown").inner_text() == "0 of 2 tasks"


def test_memory_has_no_section_where_there_is_nothing_to_say(show):
    assert show(pages.limited_run).locator("#memory").count() == 0
