"""What a reader sees on arriving: at the front page, and by a link to an explorer or a figure."""

import explorers
import pytest

pytestmark = pytest.mark.browser
# Each explorer that is in the window, or near enough to be fetched, has drawn.
DRAWN = """() => [...document.querySelectorAll(".explorer")].every((each) => {
  const { top, bottom } = each.getBoundingClientRect();
  return bottom < -innerHeight / 3 || top > innerHeight || each.querySelector("input, select");
})"""
FRAMES = "async () => { for (const _ of [1, 2, 3]) await new Promise(requestAnimationFrame) }"
BAR = 48  # the height of the theme's bar, which covers the top of the window


@pytest.fixture(params=[(1280, "light"), (390, "dark")], ids=["wide", "phone"])
def window(request, browser):
    (width, scheme), errors = request.param, []
    page = browser.new_page(viewport={"width": width, "height": 800}, color_scheme=scheme)
    page.set_default_timeout(120_000)
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda said: said.type == "error" and errors.append(said.text))
    yield page
    page.close()
    assert not errors


def top_of(page, selector):
    page.wait_for_function(DRAWN)
    page.evaluate(FRAMES)
    return page.locator(selector).bounding_box()["y"]


def test_the_front_page_opens_on_a_large_retina_and_a_button_to_lesson_00(window, site_url):
    window.goto(site_url)
    retina, button = window.locator(".retinas img").first, window.locator(".start a").first
    assert retina.bounding_box()["width"] >= min(400, window.viewport_size["width"] - 50)
    assert button.bounding_box()["y"] < retina.bounding_box()["y"] < 800
    button.click()
    window.wait_for_url("**/00_grading_eyes.html")


def test_a_link_lands_on_its_explorer_and_stays_until_the_reader_scrolls(window, site_url):
    window.goto(f"{site_url}explorers.html#screening")
    assert BAR < top_of(window, "[data-explorer=screening]") < 250
    window.keyboard.press("Tab")  # now all those above it draw too
    window.wait_for_function("!document.querySelector('.explorer > img')")
    assert BAR < top_of(window, "[data-explorer=screening]") < 250

    for name, title in explorers.NAMES.items():
        window.locator("article p").get_by_role("link", name=title, exact=True).click()
        assert BAR < top_of(window, f"[data-explorer={name}]") < 250, name

    window.evaluate("scrollTo(0, 0)")
    window.evaluate(FRAMES)
    window.evaluate("document.querySelector('article').style.paddingBottom = '9em'")
    window.evaluate(FRAMES)
    assert window.evaluate("scrollY") == 0


def test_a_link_lands_on_its_figure(window, site_url):
    window.goto(f"{site_url}docs/extending.html")
    window.locator("a[href$='03_soft_labels.html#figure-2']").click()
    window.wait_for_url("**#figure-2")
    assert BAR <= top_of(window, "#figure-2") < 150
    for number in (5, 4):  # a plot below two explorers, and then one of those
        window.goto("about:blank")
        window.goto(f"{site_url}notebooks/03_soft_labels.html#figure-{number}")
        assert BAR <= top_of(window, f"#figure-{number}") < 150
