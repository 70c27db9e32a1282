"""Messages name an option as the caller spells it."""

import numpy as np
import pytest

from anysize import DoesNotFit, dense
from anysize._spelling import spelt, with_flags


def test_one_refusal_names_the_flag_or_the_keyword(cli, tmp_path):
    x = dense.save(tmp_path / "--memory.npy", np.ones((300, 300)))
    with pytest.raises(DoesNotFit, match="Raise memory= to") as refusal:
        dense.knn(x, x, 2, memory=1)
    assert "--" not in str(refusal.value)
    done = cli("dense", "knn", x, "-k", 2, "-o", tmp_path / "out", "--memory", "1")
    assert "Raise --memory to" in done.err


@pytest.mark.parametrize(
    ("flags", "keywords"),
    [
        ("Lower --host-memory, or give -o.", "Lower host_memory=, or give out=."),
        (
            "Cannot read 'a --memory b', so set --scratch.",
            "Cannot read 'a --memory b', so set scratch=.",
        ),
        ("The card's --memory (--like) is low.", "The card's memory= (like=) is low."),
        ("See /data/--like and a--like.", "See /data/--like and a--like."),
    ],
)
def test_users_text_is_left_alone(flags, keywords):
    assert spelt(flags) == keywords
    assert with_flags(keywords, ["--host-memory", "--memory", "--scratch", "--like", "-o"]) == flags
