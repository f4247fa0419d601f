import json
import pickle
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from synthetic_news import compute_accuracy, generate_table, generate_texts, get_subject_words
from typer.testing import CliRunner

import newscat
from newscat import Model, NewscatError
from newscat.cli import words as words_command
from newscat.model import embedding
from newscat.model.embedding import DEFAULT_ENCODER, EMBEDDING_EVIDENCE, open_encoder
from newscat.text.stories import Stories
from newscat.training.options import TrainOptions
from newscat.training.word_vectors import add_related_words, find_nearest, normalize_rows

SUBJECTS = ["sport/ball", "sport/race", "money", "weather"]
EXAMPLES = generate_table(SUBJECTS, 5, words=slice(8))
TEST_STORIES = generate_table(SUBJECTS, 50, seed=1, words=slice(8, None))
UNLABELLED = generate_table(SUBJECTS, 120, seed=2).select(["text"])
EMBED = TrainOptions(method="embed")
SEMANTIC_STORIES = {
    "text": [
        *("The dog barked at the postman", "A cat sleeps on the sofa", "Horses graze in the field"),
        *("Shares fell after weak earnings", "The bank raised interest rates", "Investors sold bonds"),
    ],
    "category": ["animals"] * 3 + ["money"] * 3,
}


@pytest.fixture(scope="module")
def related_model():
    return Model.from_bytes(newscat.train(EXAMPLES, unlabelled=UNLABELLED).to_bytes())


@pytest.fixture(scope="module")
def encoder():
    try:
        return open_encoder(DEFAULT_ENCODER, download=True)
    except NewscatError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def embed_model(encoder):
    return Model.from_bytes(newscat.train(SEMANTIC_STORIES, options=EMBED).to_bytes())


def test_word_vectors_generalize_to_words_outside_the_examples(related_model):
    assert compute_accuracy(newscat.train(EXAMPLES), TEST_STORIES) < 0.5
    assert compute_accuracy(related_model, TEST_STORIES) >= 0.95
    assert related_model.classify(get_subject_words("money")[-1], threshold=0).predicted == "money"


def test_labels_among_the_unlabelled_stories_are_not_read(related_model):
    mislabelled = UNLABELLED.append_column("category", [["money"] * len(UNLABELLED)])
    assert newscat.train(EXAMPLES, unlabelled=mislabelled).to_bytes() == related_model.to_bytes()


def test_related_words_are_of_the_same_subject(related_model, tmp_path):
    word, *others = get_subject_words("weather")
    found = related_model.related_words(word.upper())
    assert len(found) == 10
    assert {other for other, _ in found} <= set(others)
    assert [similarity for _, similarity in found] == sorted(
        (similarity for _, similarity in found), reverse=True
    )
    assert related_model.related_words("unheard") == []

    related_model.save(tmp_path / "m.newscat")
    arguments = [word, "--related", "--json", "--limit", "3", "--model", str(tmp_path / "m.newscat")]
    output = json.loads(CliRunner().invoke(words_command.app, arguments).stdout)["words"][0]["related"]
    assert [(item["word"], item["likeness"]) for item in output] == found[:3]


def test_related_words_can_be_given_to_any_model():
    plain = newscat.train(EXAMPLES)
    with pytest.raises(NewscatError, match="`unlabelled`"):
        plain.related_words("the")
    model = add_related_words(plain, UNLABELLED)
    assert model.related_words(get_subject_words("money")[-1])
    assert (model.probabilities(TEST_STORIES["text"]) == plain.probabilities(TEST_STORIES["text"])).all()


def test_nearest_agrees_with_a_full_sort():
    vectors = normalize_rows(np.random.default_rng(0).standard_normal((300, 8), np.float32))
    assert (find_nearest(vectors, 4)[0] == np.argsort(-vectors @ vectors.T, axis=1)[:, 1:5]).all()


def test_too_few_unlabelled_stories_and_unsupported_methods_are_refused():
    with pytest.raises(NewscatError, match=r"3 stories with .* too few"):
        newscat.train(EXAMPLES, unlabelled={"text": generate_texts("money", 3)})
    with pytest.raises(NewscatError, match="`method` does not apply with `unlabelled`"):
        newscat.train(EXAMPLES, unlabelled=UNLABELLED, options=TrainOptions(method="bayes"))


def test_embeddings_classify_texts_without_known_words(embed_model):
    model = pickle.loads(pickle.dumps(embed_model))
    verdicts = model.classify(["puppy kitten rabbit", "inflation currency stocks", ""])
    assert [(verdict.predicted, verdict.basis) for verdict in verdicts] == [
        ("animals", "model"),
        ("money", "model"),
        ("", "too-few-words"),
    ]


def test_explanation_includes_the_embedding_contribution(embed_model):
    (reason,) = embed_model.explain("The dog chased a rabbit").reasons
    assert reason.evidence[0].term == EMBEDDING_EVIDENCE
    assert reason.bias + sum(item.weight for item in reason.evidence) == pytest.approx(reason.score, abs=1e-3)


def test_embedding_model_can_be_fine_tuned(embed_model):
    food = ["Bake the bread for an hour", "Fry onions in butter", "A recipe for tomato soup"]
    model = Model.from_bytes(
        newscat.train({"text": food, "category": ["food"] * 3}, base=embed_model).to_bytes()
    )
    verdicts = model.classify(
        ["cooking pasta with garlic sauce", "puppy kitten", "inflation stocks"], threshold=0
    )
    assert [verdict.predicted for verdict in verdicts] == ["food", "animals", "money"]


def test_a_vector_does_not_depend_on_the_rest_of_the_batch(encoder):
    together = encoder.embed_stories(
        Stories.from_texts(["short one", "a much longer text " * 9, None, "word " * 100_000])
    )
    assert together[0] == pytest.approx(encoder.embed_stories(Stories.from_texts(["short one"]))[0], abs=1e-5)
    assert np.linalg.norm(together, axis=1) == pytest.approx(1, abs=1e-4)


def test_encoder_directory_may_move_but_its_checksum_must_match(encoder, tmp_path, monkeypatch):
    from huggingface_hub import try_to_load_from_cache

    cached, first, second = (
        Path(try_to_load_from_cache(DEFAULT_ENCODER, "tokenizer.json", revision=encoder.revision)),
        tmp_path / "a",
        tmp_path / "b",
    )
    first.mkdir()
    shutil.copy(cached, first)
    (first / "model.onnx").symlink_to(cached.parent / "onnx" / "model.onnx")
    monkeypatch.chdir(tmp_path)
    model = newscat.train(SEMANTIC_STORIES, options=replace(EMBED, encoder="a"))
    assert model.embedding.source == str(first.resolve())

    first.rename(second)
    embedding._load_encoder.cache_clear()
    with pytest.raises(NewscatError, match="is not a directory"):
        model.classify("puppy")
    monkeypatch.setenv("NEWSCAT_ENCODER", str(second))
    assert model.classify("puppy", threshold=0).predicted == "animals"
    with pytest.raises(NewscatError, match="not the one that the model was trained with"):
        replace(model, embedding=replace(model.embedding, digest="0" * 64)).classify("puppy")


def test_a_model_file_cannot_have_another_encoder_downloaded(embed_model, monkeypatch):
    requests_made = []
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *names: requests_made.append(names))
    content = replace(embed_model, embedding=replace(embed_model.embedding, source="some/other")).to_bytes()
    with pytest.raises(NewscatError, match="hf download some/other"):
        Model.from_bytes(content).classify("puppy")
    assert not requests_made


def test_invalid_encoder_directory_is_reported(tmp_path):
    pytest.importorskip("onnxruntime")
    options = replace(EMBED, encoder=str(tmp_path))
    with pytest.raises(NewscatError, match=r"needs tokenizer\.json"):
        newscat.train(SEMANTIC_STORIES, options=options)
    for name in ("tokenizer.json", "model.onnx"):
        (tmp_path / name).write_text("cut sho")
    with pytest.raises(NewscatError, match=r"Cannot use .*model\.onnx"):
        newscat.train(SEMANTIC_STORIES, options=options)


def test_without_the_extra_the_message_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    embedding._load_encoder.cache_clear()
    with pytest.raises(NewscatError, match=r"pip install 'newscat\[embed\]'"):
        newscat.train(SEMANTIC_STORIES, options=EMBED)


def test_the_model_file_records_the_encoders_commit(embed_model):
    assert embed_model.embedding.revision == embedding.DEFAULT_REVISION
