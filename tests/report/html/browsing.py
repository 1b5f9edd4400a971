"""Works a report as a user does, by mouse, by keyboard or by touch."""

from contextlib import contextmanager
from urllib.parse import parse_qsl, urlsplit

import pytest
from playwright.sync_api import expect

any_hand = pytest.mark.parametrize("hand", ["mouse", "keyboard", "touch"])
any_pointer = pytest.mark.parametrize("hand", ["mouse", "touch"])
any_browser = pytest.mark.parametrize("engine", ["chromium", "firefox"])
MOST_TABS = 300
PATIENCE_MS = 300_000  # only a guard against a hang


class User:
    def __init__(self, page, hand):
        self.page, self.hand = page, hand

    def __getitem__(self, selector):
        return self.page.locator(selector)

    def reach(self, element):
        """By Tab alone, so that what can't be reached fails."""
        handle = element.element_handle()
        is_behind = handle.evaluate("own => !!(own.compareDocumentPosition(document.activeElement) & 4)")
        for _ in range(MOST_TABS):
            if handle.evaluate("own => own === document.activeElement"):
                return
            self.page.keyboard.press("Shift+Tab" if is_behind else "Tab")
        raise AssertionError(f"Tab does not reach {element}")

    def press(self, element):
        if self.hand == "keyboard":
            self.reach(element)
            self.page.keyboard.press("Space" if element.get_attribute("type") == "checkbox" else "Enter")
        else:
            element.tap() if self.hand == "touch" else element.click()

    def button(self, within, name):
        self.press(self[within].get_by_role("button", name=name, exact=True).first)

    def sort(self, within, label):
        self.press(self[f"{within} th button"].get_by_text(label, exact=True))

    def link(self, within, name):
        self.press(self[within].get_by_role("link", name=name).first)

    def open_row(self, place):
        self.press(self["#ops td > button"].nth(place))

    def search(self, text):
        self.reach(self["#search"]) if self.hand == "keyboard" else self.press(self["#search"])
        self.page.keyboard.press("ControlOrMeta+a")
        self.page.keyboard.type(text)

    def choose_rank(self, name):
        if self.hand == "keyboard":
            self.reach(self["#rank"])
            self.page.keyboard.type(name)
        else:
            self["#rank"].select_option(name)

    def point_at(self, element, x, y):
        element.scroll_into_view_if_needed()
        (element.tap if self.hand == "touch" else element.click)(position={"x": x, "y": y})

    def lane(self, name):
        return self[f'.lane:has(span[title="{name}"]) canvas']

    def point_in_lane(self, name, share):
        self.point_at(self.lane(name), share * self.lane(name).bounding_box()["width"], 10)

    def colour_in_lane(self, name, share):
        """Whether the lane is painted there, at its foot, and how."""
        return self.lane(name).evaluate(
            """(canvas, share) => {
                const pixel = new OffscreenCanvas(1, 1).getContext("2d");
                pixel.drawImage(canvas, -Math.floor(share * canvas.width), 1 - canvas.height);
                const [r, g, b, a] = pixel.getImageData(0, 0, 1, 1).data;
                return a ? `rgb(${r}, ${g}, ${b})` : null;
            }""",
            share,
        )

    def colour_of(self, name):
        key = self["#timeline .legend span"].get_by_text(name, exact=True).locator("i")
        return key.evaluate("key => getComputedStyle(key).backgroundColor")

    def cells(self, within, label):
        return self[f'{within} tbody td[data-label="{label}"]']

    def sees(self, within, *texts):
        for text in texts:
            expect(self[within]).to_contain_text(text)

    def sees_column(self, within, label, texts):
        expect(self.cells(within, label)).to_have_text(texts)

    def sees_card(self, label, value):
        expect(self[f'.card:has(span:text-is("{label}")) b']).to_have_text(value)

    def is_at(self, section):
        """The focus is there, and on the screen."""
        expect(self[f"#{section} :focus"]).to_be_in_viewport()

    def top_of(self, selector):
        return self[selector].evaluate("element => element.getBoundingClientRect().top")

    def scroll_to(self, selector, top):
        """Puts the element that far below the top of the screen."""
        self[selector].evaluate(
            "(element, top) => scrollBy(0, element.getBoundingClientRect().top - top)", top
        )

    def narrow_to_a_phone(self):
        self.page.set_viewport_size({"width": 390, "height": 700})
        self.page.wait_for_function(
            "() => innerWidth === 390 && document.querySelector('.lanes canvas').width < 390"
        )

    @property
    def address(self):
        return dict(parse_qsl(urlsplit(self.page.evaluate("location.href")).fragment))


@contextmanager
def browser_tab(browser, hand="mouse", script=None):
    """Opens reports, on a phone if by touch. A report must log nothing and ask for nothing but itself."""
    width, problems, opened = 390 if hand == "touch" else 1280, [], set()
    page = browser.new_page(viewport={"width": width, "height": 850}, has_touch=hand == "touch")
    page.set_default_timeout(PATIENCE_MS)
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error.stack))
    page.on("request", lambda asked: asked.url.partition("#")[0] in opened or problems.append(asked.url))
    if script:
        page.add_init_script(script)

    def open_file(path, address=""):
        if path.as_uri() in opened:  # a change of the address alone would not load it again
            page.goto("about:blank")
        opened.add(path.as_uri())
        page.goto(f"{path.as_uri()}#{address}")
        page.wait_for_selector("body[data-ready]", state="attached")
        return User(page, hand)

    yield open_file
    page.close()
    assert problems == []
