from tests.support import REPOSITORY, run_python


def run_example(name, folder):
    return run_python((REPOSITORY / "examples" / name).read_text(encoding="utf-8"), folder.root)


def test_agent_loop_recalls_and_commits_once(folder):
    folder.git("init")
    prompt = run_example("agent_loop.py", folder).partition("The model would read:")[2]
    assert "currency: VND" in prompt and "goes to Linh" in prompt and "peanuts" not in prompt
    assert run_example("agent_loop.py", folder).count("Already known") == 2
    assert folder.git("log", "--format=%s") == "example run: add 3\n"


def test_two_agents_share_the_episode_only(folder):
    lines = run_example("two_agents.py", folder).splitlines()
    assert (
        len(lines) == 4
        and sum("(shared): - [episodic] The checkout release was" in line for line in lines) == 2
    )
    assert [line.split()[0] for line in lines if "fix/rounding" in line] == ["builder"]
