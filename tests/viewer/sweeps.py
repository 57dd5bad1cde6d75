"""Run directories with known curves, in the format of a real one."""

import json

import tomlkit

from tests.servers import ROOT

_SETTINGS = tomlkit.parse((ROOT / "tests/learn/format-1/config.toml").read_text()).unwrap()


def write_run(path, score, episodes=50, **settings):
    """An episode has 100 steps and the return `score`, or `score(step)`. One in four succeeds."""
    total = score if callable(score) else lambda step: score
    path.mkdir(parents=True, exist_ok=True)
    (path / "config.toml").write_text(tomlkit.dumps(_SETTINGS | settings))
    rows = [f"{100 * n},0,{total(100 * n)},100,{int(n % 4 == 0)}\n" for n in range(1, episodes + 1)]
    (path / "episodes.csv").write_text("step,env,return,length,is_success\n" + "".join(rows))
    return path


def write_sweep(folder, rates=10):
    """Three seeds of each learning rate. The score of `lr7/seed2` is 720."""
    for rate in range(rates):
        for seed in range(3):
            settings = {"seed": seed, "learning_rate": (rate + 1) / 1000}
            write_run(folder / f"lr{rate}/seed{seed}", 100 * rate + 10 * seed, **settings)


def write_ending(path, steps, stopped_by):
    (path / "summary.json").write_text(json.dumps({"steps": steps, "stopped_by": stopped_by}))
