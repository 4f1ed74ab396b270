"""The site: its sources, its files, and its pages in Chromium."""

import re
from urllib.parse import unquote, urlsplit

import exercises
import explorers
import front
import hosts
import links
import make
import nbformat
import pages
import pytest
import retinas
from bs4 import BeautifulSoup
from links import LESSONS, ROOT
from playwright.sync_api import expect

from capkit.course import choose

REPOSITORY = "OWNER/NAME"  # as conftest.py builds it
PHONE = {"width": 390, "height": 800}


def tagged(notebook, tag):
    return [cell for cell in notebook.cells if tag in cell.metadata.get("tags", [])]


@pytest.mark.parametrize("end", ["", "/", ".git", "\n"])
def test_the_repository_is_read_from_its_address(end):
    assert hosts.checked(f"https://github.com/a-b/c.d{end}") == "a-b/c.d"


@pytest.mark.parametrize("bad", ["a/b", "https://github.com/a", 'https://github.com/a/b"c'])
def test_a_bad_address_is_refused_and_the_last_site_stays(bad, tmp_path, monkeypatch):
    monkeypatch.setenv("CAPKIT_REPOSITORY", bad)
    (tmp_path / make.MARK).touch()
    with pytest.raises(SystemExit, match="CAPKIT_REPOSITORY must be"):
        make.main(tmp_path)
    assert (tmp_path / make.MARK).exists()


def test_a_folder_of_other_files_is_not_emptied(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(SystemExit, match="not a site's"):
        make.main(tmp_path)
    assert (tmp_path / "notes.txt").exists()


def test_the_hosted_lessons_stand_alone(tmp_path):
    hosts.write(tmp_path, REPOSITORY)
    for host in hosts.HOSTS:
        for lesson in LESSONS:
            copy = nbformat.read(tmp_path / host.lower() / lesson.name, 4)
            (install,) = tagged(copy, "install")
            assert f'\nREPOSITORY = "https://github.com/{REPOSITORY}"\n' in f"\n{install.source}"
            prose = "\n".join(cell.source for cell in copy.cells if cell.cell_type == "markdown")
            addresses = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"(?s)```.*?```", "", prose))
            assert all(each.startswith(("https://", "#")) for each in addresses), lesson.name
            diagrams = re.findall(rf"usercontent.com/{REPOSITORY}/HEAD/([^)]+)", prose)
            assert diagrams and all((ROOT / each).is_file() for each in diagrams), lesson.name
    first = (tmp_path / "kaggle" / LESSONS[0].name).read_text(encoding="utf-8")
    assert f"blob/{hosts.BRANCH}/kaggle/{LESSONS[1].name}" in first
    assert f"heads/{hosts.BRANCH}" in (ROOT / ".github/workflows/site.yml").read_text("utf-8")


def test_only_links_to_the_repositorys_files_are_changed():
    text = "[a](../LICENSE#x) [b](../tests) [c](https://a.invalid) [d](#top) layers[0](x)"
    changed = links.relinked(
        text, ROOT / "docs/a.md", lambda to, _: "new" if to.is_file() else None
    )
    assert changed == "[a](new#x) b [c](https://a.invalid) [d](#top) layers[0](x)"


def test_the_front_page_says_what_it_needs_of_the_readme(tmp_path):
    with pytest.raises(ValueError, match="expects two pictures"):
        front.page("# capkit\n\n![One](a.png)\n\n## Start\n\n![Two](b.png)", tmp_path)


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda lesson: lesson.name[:2])
def test_an_instruction_that_only_fits_a_notebook_says_so(lesson):
    order = r"(?i)run all|(?<!to )run (the|this|that|both|each) cells?|replace (each|the) `?\.\.\."
    cells = (cell for cell in nbformat.read(lesson, 4).cells if cell.cell_type == "markdown")
    lines = (
        line for cell in cells if "Colab" not in cell.source for line in cell.source.split("\n")
    )
    dead = [line for line in lines if re.search(order, line) and "notebook" not in line]
    assert not dead, 'The site runs no cell. Reword these, or begin with "In the notebook,".'


def test_without_an_address_there_is_only_the_download_which_has_no_retina(tmp_path, monkeypatch):
    def photographed(lessons):
        for lesson in lessons.values():
            lesson.cells.append(nbformat.v4.new_markdown_cell("A photograph."))

    monkeypatch.setattr(pages, "_write_assets", lambda to: (to / "stills").mkdir(parents=True))
    monkeypatch.setattr(retinas, "show_real", photographed)
    pages.write(tmp_path, hosts.checked(""))
    for lesson in LESSONS:
        text = (tmp_path / "notebooks" / lesson.name).read_text(encoding="utf-8")
        assert "A photograph." in text
        assert not any(f"Open in {host}</a>" in text for host in hosts.HOSTS)
        assert (tmp_path / "assets/notebooks" / lesson.name).read_bytes() == lesson.read_bytes()


@pytest.mark.parametrize(
    ("code", "toggle"),
    [
        ("# Plot `x`, as in\n# Fig. 2. Then stop.\nf()", "Code: Plot x, as in Fig. 2."),
        ("f()", "Code"),
    ],
)
def test_a_folded_cells_toggle_says_what_it_does(code, toggle):
    cells = [nbformat.v4.new_code_cell(code, metadata={"tags": tags}) for tags in (["fold"], [])]
    folded, plain = pages._for_reading(cells, "")
    assert folded.metadata.mystnb["code_prompt_show"] == toggle and not plain.metadata.tags


def test_a_choice_takes_the_place_of_its_cell_and_its_solution(tmp_path, monkeypatch):
    (tmp_path / "00.toml").write_text('[q]\nright = "b"\na = "Is `p` < 1?"\nb = "So it is."')
    monkeypatch.setattr(exercises, "ANSWERS", tmp_path)

    def read(question, code='answer = ...  # a letter\n\nchoose("00/q", answer)'):
        solution = (
            '<details><summary>S</summary>\n\n```python\nanswer = "b"\n```\n\nMore.</details>'
        )
        cells = [
            nbformat.v4.new_markdown_cell(question),
            nbformat.v4.new_code_cell(code, metadata={"tags": ["exercise"]}),
            nbformat.v4.new_markdown_cell(solution, metadata={"tags": ["solution"]}),
        ]
        return [cell.source for cell in exercises.for_reading(cells, "")]

    question = "Why?\n\n- **a.** One\n  line.\n- **b.** Two.\n\nThink."
    (shown,) = read(question)
    soup = BeautifulSoup(shown, "html.parser")
    assert [" ".join(each.text.split()) for each in soup.select("details")] == [
        "**a.** One line. Not yet. Is p < 1?",
        "**b.** Two. Correct. So it is. More.",
    ]
    assert shown.startswith("Why?") and shown.endswith("Think.")
    assert read(question, 'x = 1\nanswer = ...\nchoose("00/q", answer)')[1] == "x = 1"
    with pytest.raises(ValueError, match="00/q must list its options a, b"):
        read("Why?\n\n- **a.** One.")


@pytest.fixture(scope="module")
def soups(site):
    files = [file for file in site.rglob("*.html") if "_static" not in file.parts]
    return {file: BeautifulSoup(file.read_bytes(), "html.parser") for file in files}


def page_of(site, source):
    return site / source.relative_to(ROOT).with_suffix(".html")


@pytest.mark.browser
class TestFiles:
    def test_sphinx_warns_of_nothing(self, site):
        assert (site.parent / "warnings.txt").read_text(encoding="utf-8") == ""

    def test_the_contents_list_every_page(self, site, soups):
        contents = soups[site / "index.html"].select(".bd-docs-nav a[href]")
        listed = {site / link["href"] for link in contents}
        sources = [*ROOT.glob("notebooks/*.ipynb"), *ROOT.glob("docs/*.md"), pages.GLOSSARY]
        assert listed >= {page_of(site, source) for source in sources} | {site / "overview.html"}
        assert "Parameters" in soups[site / "api/capkit.html"].find(id="capkit.train").parent.text

    def test_the_front_page_is_in_a_strangers_words(self, site, soups):
        article = soups[site / "index.html"].article
        words = " ".join(article.text.split())
        assert "not diagnosis" in words and "Eq." not in words and not article.select("code")
        for short in ("DR", "DME", "DAW", "MAOC", "AGGD", "KL", "MMD"):
            assert f"({short})" in words or f"{short} (" in words, f"Spell out {short}."
        is_real = "CC BY 4.0" in article.select_one(".credit").text
        labels = [label.text for label in article.select(".retinas strong")]
        assert labels and all(("simulated" in label) != is_real for label in labels)

    def test_the_reference_lists_capkits_own_members_and_no_others(self, site, soups):
        listed = {tag["id"] for tag in soups[site / "api/capkit.html"].select("dt[id]")}
        shown = ["Run.predict", "Run.scores", "Run.screening", "Snapshot.predictions"]
        hidden = ["Snapshot.expire", "CapWae.state_dict", "OrdinalClassifier.score"]
        assert [name for name in shown + hidden if f"capkit.{name}" in listed] == shown

    def test_no_link_is_broken_and_nothing_is_loaded_from_elsewhere(self, soups):
        ids = {file: {tag["id"] for tag in soup.select("[id]")} for file, soup in soups.items()}
        for file, soup in soups.items():
            for tag in soup.select("[href], [src], form[action]"):
                address = urlsplit(tag.get("href") or tag.get("src") or tag.get("action"))
                if address.scheme or address.netloc:
                    assert tag.name == "a", (file.name, tag)
                    continue
                assert not address.path.startswith("/"), (file.name, tag)
                target = (file.parent / unquote(address.path)).resolve() if address.path else file
                assert target.is_file(), (file.name, tag)
                if address.fragment and target in ids:
                    assert unquote(address.fragment) in ids[target], (file.name, tag)

    def test_no_tex_or_markdown_is_left_raw(self, soups):
        for file, soup in soups.items():
            odd = soup.main.find_all(string=re.compile(r"\$|\\[a-zA-Z(\[|]|`|\]\("))
            raw = [text for text in odd if not text.find_parent(["pre", "code", "script", "style"])]
            assert raw == [], file.name

    def test_every_figure_is_described(self, soups):
        for file, soup in soups.items():
            for picture in soup.select("article img"):
                alt = picture.get("alt", "")
                worded = len(alt.split()) >= 5 and not re.search(r"\.(png|jpe?g)", alt)
                assert worded, f"{picture['src']} in {file.name} needs alt text, and has {alt!r}"

    @pytest.mark.parametrize("lesson", LESSONS, ids=lambda lesson: lesson.name[:2])
    def test_a_lesson_is_whole(self, lesson, site, soups):
        notebook, article = nbformat.read(lesson, 4), soups[page_of(site, lesson)].article
        prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
        outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
        drawn = sum(any("image/" in kind for kind in each.get("data", ())) for each in outputs)
        assert len(article.select("img")) == drawn + prose.count("![")
        assert len(article.select(".katex-display")) == prose.count("$$") // 2
        choices = sum("choose(" in cell.source for cell in tagged(notebook, "exercise"))
        written = len(tagged(notebook, "exercise")) - choices
        folded = article.select("section > details:not([open])")
        assert len(folded) == prose.count("<details") - choices
        assert len(article.select("section > details:has(pre)")) >= written
        assert len(article.select(".cell_output a[download]")) == written
        assert "choose(" not in article.text and "Not solved yet" not in article.text
        assert len(article.select(".choice")) >= choices
        for option in article.select(".choice details"):
            verdict = choose(f"{lesson.name[:2]}/{option['name']}", option.summary.strong.text)
            said = option.find("p", recursive=False).text
            assert "".join(said.split()) == "".join(repr(verdict).replace("`", "").split())
        assert len(article.select("details.hide:not([open])")) == len(tagged(notebook, "fold"))
        assert not article.select("details.hide .cell_output")
        numbers = re.findall(r"(?m)^\*\*Figure (\d+)\.\*\*", prose)
        assert len(article.select(".under-figure")) == len(numbers) == len(set(numbers)) > 0
        anchors = article.select("img[id], .explorer[id]")
        assert [each["id"] for each in anchors] == [f"figure-{number}" for number in numbers]
        shown = {code.text.strip() for code in article.select(".cell_input pre")}
        assert not any(hosts.UNSET in code for code in shown)
        assert {cell.source.strip() for cell in tagged(notebook, "parameters")} <= shown

        path = f"{REPOSITORY}/blob/hosted-lessons/{{}}/{lesson.name}"
        assert [button["href"] for button in article.select(".hosts a")] == [
            f"../_static/notebooks/{lesson.name}",
            f"https://colab.research.google.com/github/{path.format('colab')}",
            f"https://kaggle.com/kernels/welcome?src=https://github.com/{path.format('kaggle')}",
        ]
        assert (site.parent / "hosted/colab" / lesson.name).is_file()

    def test_the_lecturers_links_lead_to_their_explorers_and_figures(self, site, soups):
        named = re.findall(r"site/explorers#(\w+)", (ROOT / "docs/teaching.md").read_text("utf-8"))
        article = soups[site / "docs/teaching.html"].article
        for name, link in zip(named, article.select("a[href*='/explorers.html#']"), strict=True):
            section = soups[site / "explorers.html"].find(id=urlsplit(link["href"]).fragment)
            assert section.find_next(class_="explorer")["data-explorer"] == name
        places = [link["href"] for link in article.select("a[href*='notebooks/'][href*='#']")]
        assert not [each for each in places if re.search(r"/\d\d_.*#(?!figure-|$)", each)]

    def test_explorers_are_in_their_lessons_and_on_one_page(self, site, soups):
        gathered = soups[site / "explorers.html"].select(".explorer.projector")
        assert sorted(each["data-explorer"] for each in gathered) == sorted(explorers.NAMES)
        for lesson in LESSONS:
            code = (cell.source for cell in nbformat.read(lesson, 4).cells if cell.get("outputs"))
            called = re.findall(r"explorers\.(\w+)\(", "\n".join(code))
            placed = soups[page_of(site, lesson)].select(".explorer:has(img)")
            assert [each["data-explorer"] for each in placed] == [
                name for name in called if name in explorers.NAMES
            ], f"In {lesson.name}, an explorer's call must end its cell, and leave a picture."
        for soup in soups.values():
            assert bool(soup.select(".explorer")) == bool(soup.select("[src*='explorers.js']"))


# The elements whose text is least distinct from its ground, by WCAG's contrast ratio.
FAINT = """() => {
  const parts = colour => colour.match(/[\\d.]+/g).map(Number);
  const light = colour => parts(colour).slice(0, 3)
    .map(c => c <= 10 ? c / 3294.6 : ((c / 255 + 0.055) / 1.055) ** 2.4)
    .reduce((sum, c, i) => sum + c * [0.2126, 0.7152, 0.0722][i], 0.05);
  const ground = element => {
    const colour = getComputedStyle(element).backgroundColor;
    return (parts(colour)[3] ?? 1) > 0.5 ? colour : ground(element.parentElement);
  };
  return [...document.querySelectorAll("article :is(p, a, td, th, dt, summary, pre, code, select)")]
    .filter(element => {
      const [a, b] = [light(getComputedStyle(element).color), light(ground(element))];
      return Math.max(a / b, b / a) < 3;
    }).map(element => element.outerHTML.slice(0, 100));
}"""
# Those that reach past the screen's edge, with no box that scrolls and says so.
CUT_OFF = """() => {
  const scrolls = element => element.tagName != "ARTICLE"
    && (element.matches(".wide") || scrolls(element.parentElement));
  return [...document.querySelectorAll("article :is(p, code, pre, table, img, dt, .katex-html>*)")]
    .filter(element => element.getBoundingClientRect().right > innerWidth && !scrolls(element))
    .map(element => element.outerHTML.slice(0, 100));
}"""
FRAMES = "async () => { for (const _ of [1, 2, 3]) await new Promise(requestAnimationFrame) }"


@pytest.mark.browser
class TestInChromium:
    def test_every_page_on_a_phone_in_the_dark(self, page, site, site_url, soups):
        faults, loaded = [], set()
        page.on("request", lambda request: loaded.add(request.url))
        page.on(
            "console", lambda said: said.type == "error" and faults.append(f"{page.url}: {said}")
        )
        page.on("pageerror", lambda error: faults.append(f"{page.url}: {error}"))
        page.set_viewport_size(PHONE)
        page.emulate_media(color_scheme="dark")
        for file in sorted(soups):
            name = file.relative_to(site).as_posix()
            loaded.clear()
            page.goto(site_url + name)
            page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
            page.evaluate(FRAMES)  # by which time it has asked for all that is near the screen
            first = set(loaded)
            page.keyboard.press("Tab")  # which fetches every explorer
            page.wait_for_function("!document.querySelector('.explorer img')")  # all have drawn
            page.evaluate("document.fonts.ready")
            assert page.evaluate("document.documentElement.dataset.theme") == "dark"
            if page.evaluate("document.documentElement.scrollWidth") > PHONE["width"]:
                faults.append(f"{name} is wider than the screen")
            faults += [f"{name} cuts off {each}" for each in page.evaluate(CUT_OFF)]
            faults += [f"{name} has faint {each}" for each in page.evaluate(FAINT)]

            assert all(url.startswith((site_url, "data:")) for url in loaded), name
            paths = {url.partition("?")[0] for url in first if not url.startswith("data:")}
            files = [site / path.removeprefix(site_url) for path in paths]
            size = sum(each.stat().st_size for each in files if each.exists())  # else a fault
            print(f"{size / 1e6:.2f} MB  {name}")
            assert size < 3e6, name
        assert not faults, "\n".join(faults)

    def test_a_phone_reaches_a_lesson_and_opens_a_solution_and_a_figure(self, page, site_url):
        page.set_viewport_size(PHONE)
        page.goto(site_url)
        page.locator(".primary-toggle:visible").click()
        page.locator(".bd-docs-nav a[href*='00_']").click()
        solution = page.locator("section > details:has(pre)").first
        expect(solution).to_be_visible(timeout=60_000)
        expect(solution.locator("pre")).to_be_hidden()
        solution.locator("summary").click()
        expect(solution.locator("pre")).to_be_visible()

        figure = page.locator(".picture img").first
        for width in (min(int(figure.get_attribute("width")), 960), figure.bounding_box()["width"]):
            page.locator(".picture").first.click()
            assert figure.bounding_box()["width"] == width
            assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]

    def test_a_question_is_answered_by_keyboard_and_the_notebook_downloads(self, page, site_url):
        lesson = next(each for each in LESSONS if "choose(" in each.read_text(encoding="utf-8"))
        page.goto(f"{site_url}notebooks/{lesson.stem}.html")
        options = page.locator(".choice").first.locator("details")
        verdicts = options.locator("> p > strong").locator("visible=true")
        expect(verdicts).to_have_count(0)
        options.first.locator("summary").focus()
        for option in options.all():
            page.keyboard.press("Enter")
            letter = option.locator("summary strong").first.inner_text()
            right = choose(f"{lesson.name[:2]}/{option.get_attribute('name')}", letter)
            expect(verdicts.first).to_have_text("Correct." if right else "Not yet.")
            expect(options.locator(":scope[open]")).to_have_count(1)
            page.keyboard.press("Enter")
            page.keyboard.press("Tab")

        with page.expect_download() as download:
            page.get_by_text("Download the notebook").click()
        assert download.value.suggested_filename == lesson.name
        copy, original = nbformat.read(download.value.path(), 4), nbformat.read(lesson, 4)
        assert tagged(copy, "exercise") == tagged(original, "exercise")

    def test_an_explorer_is_fetched_as_it_nears_the_screen(self, page, site_url):
        page.goto(f"{site_url}explorers.html")
        first, *_, last = page.locator(".explorer").all()
        first.locator("input, select").first.wait_for()
        assert last.locator("input, select").count() == 0
        last.scroll_into_view_if_needed()
        last.locator("input, select").first.wait_for()

    def test_lesson_11s_explorer_opens_at_the_notebooks_threshold(
        self, page, site, site_url, soups
    ):
        name = "notebooks/11_a_new_clinic.html"
        still = soups[site / name].select_one("[data-explorer=screening] img")["alt"]
        stored = float(re.search(r"threshold ?= ?([\d.e-]*\d)", still)[1])
        page.goto(site_url + name)
        page.keyboard.press("Tab")
        slider = page.get_by_role("slider", name="threshold")
        assert slider.get_attribute("aria-valuetext") == f"{stored:.3g}"

    def test_search_finds_lessons_terms_and_names(self, page, site_url):
        page.goto(f"{site_url}search.html")
        for words, found in [
            ("soft label", "notebooks/03_"),
            ("drusen", "notebooks/glossary"),
            ("fit_temperature", "api/capkit"),
        ]:
            page.locator("main input[name=q]").fill(words)
            page.keyboard.press("Enter")
            expect(page.locator(f".search a[href^='{found}']").first).to_be_visible(timeout=60_000)
