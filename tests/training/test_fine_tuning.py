import json

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from synthetic_news import compute_accuracy, generate_table, generate_texts

import newscat
from newscat import Model, NewscatError, Tree
from newscat.training import dataset

KNOWN = ["sport/ball", "sport/race", "money/bank", "money/shop", "weather"]


@pytest.fixture(scope="module")
def base():
    return newscat.train(generate_table(KNOWN, 150))


@pytest.fixture(scope="module")
def bundled():
    return newscat.load()


def fine_tune(base, source, **arguments):
    return newscat.train(source, base=base, **arguments)


def reload_model(model):
    return Model.from_bytes(model.to_bytes())


@pytest.mark.parametrize("added", ["garden", "sport/swim", "garden/rose"])
def test_a_category_is_added_from_its_own_examples_alone(base, added):
    model = reload_model(fine_tune(base, generate_table([added], 20)))
    assert compute_accuracy(model, generate_table([added], 100, seed=1)) >= 0.9
    assert compute_accuracy(model, generate_table(KNOWN, 100, seed=1)) >= 0.99


def test_known_scales_and_unlabelled_branch_weights_do_not_change(base):
    model = fine_tune(base, generate_table(["sport/swim"], 20))
    indices = model.vocabulary.get_ids(base.vocabulary.hashes)
    assert len(model.vocabulary) > len(base.vocabulary)
    assert (model.scales[indices] == base.scales).all()
    assert model.lexicon.names.take(indices).equals(base.lexicon.names)
    old, new = (
        m.weights.to_float().to_dense(ids, m.layout.size)
        for m, ids in ((base, np.arange(len(indices))), (model, indices))
    )
    for path in [("money", "bank"), ("money", "shop")]:
        assert (new[:, model.layout.columns[path]] == old[:, base.layout.columns[path]]).all()


def test_known_category_learns_new_terms(base):
    wider = {"chess": "sport/ball"}
    assert compute_accuracy(base, generate_table(wider, 100, seed=1)) < 0.6
    model = fine_tune(base, generate_table(wider, 30))
    assert model.tree == base.tree
    assert compute_accuracy(model, generate_table(wider, 100, seed=1)) >= 0.9
    assert compute_accuracy(model, generate_table(KNOWN, 100, seed=1)) >= 0.99


def test_a_first_subcategory_does_not_take_all_of_its_parent(base, caplog):
    model = fine_tune(base, generate_table(["weather/storm"], 20))
    assert (
        compute_accuracy(
            model, generate_table({"weather/storm": "weather/storm", "weather": "weather/other"}, 100, 1)
        )
        >= 0.9
    )
    assert "weather/other" in caplog.text


def test_categories_added_one_after_another_are_all_kept(base):
    model, added = base, ["garden", "sport/swim", "music", "money/coin"]
    for subject in added:
        model = reload_model(fine_tune(model, generate_table([subject], 25)))
    for subject in [*KNOWN, *added]:
        assert compute_accuracy(model, generate_table([subject], 100, seed=1)) >= 0.85, subject
    assert model.about["stories"] == 750 + 100


def test_unlabelled_stories_of_the_new_category_do_not_count_against_it(base):
    others = generate_table([*KNOWN, "garden"], 300, seed=2).select(["text"])
    model = fine_tune(base, generate_table(["garden"], 10), unlabelled=others)
    assert compute_accuracy(model, generate_table(["garden"], 100, seed=1)) >= 0.9
    assert compute_accuracy(model, generate_table(KNOWN, 100, seed=1)) >= 0.99


def test_a_tag_model_gains_a_tag():
    pairs = [" ".join(two) for two in zip(generate_texts("red", 60), generate_texts("blue", 60), strict=True)]
    both = pa.table({"text": pairs, "category": ["red|blue"] * 60})
    base = newscat.train(pa.concat_tables([generate_table(["red", "blue", "grey"], 100), both]))
    model = fine_tune(base, generate_table(["green"], 25))
    assert model.multilabel
    assert compute_accuracy(model, generate_table(["red", "blue", "green"], 50, seed=1)) >= 0.95
    verdict = model.classify(pairs[0])
    assert {verdict.path, *verdict.also} == {("red",), ("blue",)}


def test_a_node_without_examples_is_added_untrained(base):
    tree = Tree.from_dict({"pets": {"keywords": ["kitten"]}})
    model = fine_tune(base, generate_table(["garden"], 20), tree=tree)
    assert not model.trained_columns[model.layout.columns["pets",]]
    assert model.classify("kitten").predicted == "pets"


def test_a_model_of_keywords_alone_can_be_a_base():
    rules = Model.from_rules(Tree.from_dict({"pets": {"keywords": ["kitten"]}}))
    model = fine_tune(rules, generate_table(["garden", "music"], 20))
    assert compute_accuracy(model, generate_table(["garden", "music"], 50, seed=1)) >= 0.95
    assert model.tree.find("pets")


def test_separate_model_transfers_terms_from_the_base(base):
    tag = {"sport/ball": "ball", "sport/race": "misc", "money/bank": "misc", "weather": "misc"}
    examples, test_stories = (
        generate_table(tag, 15, words=slice(20)),
        generate_table(tag, 100, 1, words=slice(20, None)),
    )
    model = reload_model(fine_tune(base, examples, separate=True))
    assert model.tree.paths == (("ball",), ("misc",))
    assert (
        compute_accuracy(model, test_stories)
        >= 0.95
        > 0.8
        > compute_accuracy(newscat.train(examples), test_stories)
    )


def test_the_same_seed_gives_the_same_file(base):
    one, other = (
        fine_tune(base, generate_table(["garden"], 5), options=newscat.TrainOptions(seed=3)).to_bytes()
        for _ in range(2)
    )
    assert one == other


def test_test_rows_and_empty_rows_are_left_out(base, caplog):
    texts = [*generate_texts("garden", 3), "", "lone words"]
    rows = {
        "text": texts,
        "category": ["garden", "garden", "secret", "garden", " "],
        "type": ["", "train", "Test", "", ""],
    }
    model = fine_tune(base, rows)
    assert not model.tree.find("secret")
    assert [model.about[name] for name in ("examples", "held_out", "skipped")] == [2, 1, 2]
    assert "Skipped 2 rows" in caplog.text


def test_unusable_training_data_is_refused(base, monkeypatch):
    with pytest.raises(NewscatError, match="both a text and a category"):
        fine_tune(base, {"text": ["", "words"], "category": ["garden", ""]})
    with pytest.raises(NewscatError, match="at least two categories"):
        fine_tune(base, generate_table(["garden"], 5), separate=True)
    monkeypatch.setattr(dataset, "MAX_STORIES_IN_MEMORY", 4)
    with pytest.raises(NewscatError, match="5 labelled rows are more"):
        fine_tune(base, generate_table(["garden"], 5))


@settings(max_examples=15)
@given(
    st.lists(
        st.tuples(
            st.text(min_size=1, max_size=30).filter(str.strip),
            st.sampled_from([*KNOWN, "sport", "x", "x/y", "weather/other", "weather/z", "x|sport/race"]),
        ),
        min_size=1,
        max_size=5,
    )
)
def test_fine_tuning_on_any_examples_does_not_forget(base, rows):
    texts, labels = map(list, zip(*rows, strict=True))
    model = reload_model(fine_tune(base, {"text": texts, "category": labels}))
    assert np.isfinite(model.probabilities(texts)).all()
    assert compute_accuracy(model, generate_table(KNOWN[:4], 30, seed=1)) >= 0.95


ROBOTS = [
    "Humanoid robot learns to fold laundry",
    "Warehouse robots get new grippers",
    "Robotics start-up shows a robot that climbs stairs",
    "A robotic arm now assembles furniture",
    "Delivery robots roll onto campus sidewalks",
    "Engineers teach a four-legged robot to open doors",
]


def test_the_command_adds_a_subcategory_to_the_bundled_model(run, tmp_path, bundled):
    pyarrow.csv.write_csv(
        pa.table({"title": ROBOTS, "category": ["technology/robots"] * 6}), tmp_path / "a.csv"
    )
    done = run("train", tmp_path / "a.csv", "--base", "bundled", "--output", tmp_path / "m.newscat", "--json")
    assert "technology/robots" in json.loads(done.stdout)["categories"]
    model = newscat.load(tmp_path / "m.newscat")
    assert model.classify("Company unveils a humanoid robot for factories").predicted == "technology/robots"
    others = [
        "Fed holds interest rates steady",
        "Djokovic wins Wimbledon final",
        "Apple unveils a new iPhone",
    ]
    assert [v.path for v in model.classify(others)] == [v.path for v in bundled.classify(others)]
    assert any("robot" in term for term, _ in model.telling_terms("robots", 5))
