from pathlib import Path

CHATTY = """
print("loading")
def even(tasks): return tasks["alone_s"] * 0 + 1 / len(tasks["alone_s"])
"""


def test_what_a_users_allocator_prints_stays_out_of_the_json(command):
    Path("mine.py").write_text(CHATTY)
    printed = command("train", "dqn@mine.py:even", "--episodes", 1, "--out", "model.safetensors", "--json")
    assert printed.json["updates"] == 500
    assert "loading" in printed.err
