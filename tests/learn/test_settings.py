import pytest
from gymnasium import spaces

import agentclient
from agentclient.learn.runs.config import read_config
from agentclient.learn.settings import Settings, resolve
from envserver.wire import envserver_pb2 as pb
from tests.servers import ROOT


@pytest.fixture
def config(tmp_path):
    def config(saved):
        (tmp_path / "my.toml").write_bytes(saved if isinstance(saved, bytes) else saved.encode())
        return tmp_path / "my.toml"

    return config


def test_flags_beat_the_file_which_beats_presets_which_beat_defaults(server, config, tmp_path):
    file = config("epochs = 2\ngamma = 0.5\n")
    out = tmp_path / "run"
    agentclient.train(
        server=server.address, config=file, out=out, epochs=1, steps=8, eval_episodes=0
    )
    used = read_config(out / "config.toml").settings
    keys = ("epochs", "gamma", "learning_rate", "value_coef")
    assert [used[key] for key in keys] == [1, 0.5, 1e-3, 0.5]


def test_the_classic_recipe_ignores_other_presets():
    used = resolve(["CartPole-v1", "pixels"], {"algo": "reinforce", "recipe": "classic"})
    assert (used.num_envs, used.hidden, used.dropout, used.learning_rate, used.gamma) == (
        1,
        [128],
        0.6,
        1e-2,
        0.99,
    )


@pytest.mark.parametrize(
    "saved",
    [
        b"steps = 1000\nlearning_rate = 1.0",
        b"\xef\xbb\xbf# mine\r\n\r\nsteps = 1_000\r\nlearning_rate = 1\r\n",
        b"steps = 1e3\nlearning-rate = 1e0\n",
    ],
)
def test_a_file_as_people_save_and_type_it_reads_the_same(config, saved):
    settings = resolve([], read_config(config(saved)).settings)
    assert (settings.steps, settings.learning_rate) == (1000, 1.0)


@pytest.mark.parametrize(
    ("saved", "complaint"),
    [
        ("learning_rat = 1", "unknown key 'learning_rat'; did you mean learning_rate"),
        ("gamma = 1.5", "gamma = 1.5: input should be less than or equal to 1"),
        ("gamma = nan", "gamma = nan"),
        ("steps = true", "steps = True"),
        ("steps = 0.5", "steps = 0.5"),
        ("algo = ppo", r"not valid TOML.*line 1"),
        ("num-envs = 1\nnum_envs = 2", "gives a key twice"),
        ("format = 3", "has format 3, but this release reads up to 2"),
        ("[environment]\nspek = 'x'", "environment"),
        ("gamma = 0.9".encode("utf-16"), "not UTF-8"),
        ("#" * 2**21, "larger than"),
    ],
    ids=range(11),
)
def test_a_bad_file_names_its_fault(config, saved, complaint):
    with pytest.raises(agentclient.RunError, match=complaint):
        read_config(config(saved))


@pytest.mark.parametrize(
    "entry", ["spec = '{}:make'", "spec = 'CartPole-v1'\nwrappers = ['{}:make']"]
)
def test_a_file_never_causes_an_import(config, tmp_path, entry):
    (trap := tmp_path / "trap.py").write_text(f"open({str(tmp_path / 'sprung')!r}, 'w')")
    file = config(f"[environment]\n{entry.format(trap)}")
    with pytest.raises(agentclient.RunError, match=f"If you trust it, add: .*{trap}:make"):
        agentclient.train(config=file, out=tmp_path / "run")
    assert not (tmp_path / "sprung").exists()


def test_code_given_again_by_the_user_gets_the_files_other_options(config):
    file = read_config(config("[environment]\nspec = 'a:b'\nkwargs = ['k=1']\nwrappers = ['c:D']"))
    given = pb.Source(spec="a:b", wrappers=["e:F"])
    assert file.source_to_start(given) == pb.Source(spec="a:b", kwargs=["k=1"], wrappers=["e:F"])
    assert file.source_to_start(pb.Source(spec="Other-v0")) == pb.Source(spec="Other-v0")


@pytest.mark.parametrize(
    ("entries", "complaint"),
    [
        (
            {"observation_space": spaces.Dict(note=spaces.Text(5))},
            r"observation\['note'\], a Text space",
        ),
        ({"action_space": spaces.Tuple([spaces.Discrete(2)])}, "cannot act in a Tuple space"),
        ({"action_space": spaces.Box(0, 9, (1,), int)}, "cannot act in a Box of int64"),
    ],
)
def test_other_spaces_are_refused_by_name_before_a_run_begins(
    script, tmp_path, entries, complaint, folder
):
    script(**entries)
    with (
        agentclient.launch(
            f"{ROOT}/tests/fakes.py:Scripted", env_kwargs={"path": str(folder / "script")}
        ) as server,
        pytest.raises(agentclient.RunError, match=complaint),
    ):
        agentclient.train(server=server.address, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_the_manual_lists_every_setting():
    manual = (ROOT / "docs/training.md").read_text()
    assert [key for key in Settings.model_fields if f"`{key}`" not in manual] == []


def test_a_file_may_be_spelt_in_another_way(config):
    file = read_config(config("[environment]\nspec = 'sims/e.py:Maze'\nkwargs = ['k=1']"))
    for spec in ("./sims/e.py:Maze", "/home/me/e.py:Maze", "maze=e.py:Maze"):
        source = file.source_to_start(pb.Source(spec=spec))
        assert source == pb.Source(spec=spec, kwargs=["k=1"])
        assert file.mismatch(pb.Environment(source=source)) is None
    assert "k=1" in file.mismatch(pb.Environment(source=pb.Source(spec="e.py:Maze")))
