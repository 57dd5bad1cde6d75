"""A tour of the page in Firefox."""

import pytest

from tests.servers import eventually
from tests.viewer.firefox import running_firefox
from tests.viewer.pages import is_tan
from tests.viewer.sweeps import write_run

pytestmark = pytest.mark.extended

TAB, ENTER, LEFT = "\ue004", "\ue007", "\ue012"


def fact(name, value):
    return f"//dt[.='{name}']/../dd[.='{value}']"


def test_firefox_plays_and_draws_runs(link, runs, tmp_path, vacant):
    write_run(runs / "first", 7)
    with running_firefox(tmp_path, vacant) as firefox:
        firefox.go_to(link)
        firefox.click("//a[b='CartPole-v1']")
        firefox.find("//dt[.='step']")
        firefox.click("//button[.='Pause']")
        firefox.click("//input[@placeholder='any']")
        firefox.type(f"7{TAB}k")  # To the list of actors, and in it to Keyboard.
        firefox.find("//div[@class='keypad']")
        firefox.click("//input[@placeholder='any']")
        firefox.type(ENTER)
        firefox.find(fact("seed", 7))
        firefox.type(LEFT)
        firefox.find(fact("action", "0 (push left)"))
        eventually(lambda: (firefox.pixels() == (202, 152, 101)).all(-1).any(), 90)  # The pole.

        firefox.click("//a[b='Ant-v5']")
        firefox.find("//div[@class='world']")
        firefox.click("//button[.='Pause']")
        eventually(lambda: is_tan(firefox.pixels()[100:500, 300:1000]).sum() > 5000, 90)

        firefox.click("//a[b='Compare runs']")
        firefox.find("//li[span='first']/b[. = 7]")
        firefox.click("//button[.='Settings']")
        firefox.find("//th[.='learning_rate']")
        assert not firefox.errors
