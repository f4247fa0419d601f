"""The bundled model's other languages: identification, routing, and what follows the language."""

import pickle
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import newscat
from newscat.model.identifier import get_language_codes, identify_languages
from newscat.model.routing import LanguageHints
from newscat.text.language import normalize_language
from newscat.text.stories import Stories

FOOTBALL = {
    "ar": "المنتخب يفوز بمباراة كرة القدم ويتأهل إلى نهائي كأس العالم بهدف المهاجم",
    "de": "Der Stürmer schießt zwei Tore und führt seine Mannschaft ins Finale der Champions League",
    "en": "Striker scores twice as his club reaches the Champions League final",
    "es": "El delantero marca dos goles y lleva a su equipo a la final de la Copa Libertadores",
    "fr": "L'attaquant marque deux buts et envoie son équipe en finale de la Ligue des champions",
    "hi": "फुटबॉल विश्व कप के फाइनल में स्ट्राइकर ने दो गोल करके टीम को जिताया",
    "id": "Penyerang mencetak dua gol dan membawa timnya ke final Liga Champions",
    "ja": "サッカー日本代表、FWの2ゴールでワールドカップ出場を決める",
    "ko": "축구 대표팀 공격수 두 골로 월드컵 결승 진출",
    "nl": "Spits scoort twee keer en schiet zijn ploeg naar de finale van de Champions League",
    "pl": "Napastnik strzelił dwa gole i wprowadził drużynę do finału Ligi Mistrzów",
    "pt": "Atacante marca dois gols e leva o time à final da Copa Libertadores",
    "ru": "Нападающий забил два гола и вывел футбольный клуб в финал Лиги чемпионов",
    "tr": "Forvet iki gol attı, takımını Şampiyonlar Ligi'nde finale taşıdı",
    "vi": "Tiền đạo ghi hai bàn thắng đưa đội bóng đá vào chung kết Champions League",
    "zh": "前锋梅开二度，足球队晋级欧冠决赛",
}
UNREAD = {
    "sv": "Regeringen lägger fram sin budget för nästa år efter långa förhandlingar",
    "uk": "Уряд ухвалив бюджет на наступний рік після тривалих переговорів",
    "fa": "دولت بودجه سال آینده را پس از مذاکرات طولانی تصویب کرد",
    "ca": "El govern aprova els pressupostos de l'any vinent després de llargues negociacions",
    "sw": "Serikali imepitisha bajeti ya mwaka ujao baada ya mazungumzo marefu",
    "th": "รัฐบาลอนุมัติงบประมาณสำหรับปีหน้าหลังการเจรจา",
}
MARATHI = "राज्य सरकारने शेतकऱ्यांसाठी नव्या योजनेची घोषणा केली"
GERMAN_BUSINESS = "Die Notenbank senkt den Leitzins, weil die Inflation sinkt und die Konjunktur schwächelt"


@pytest.fixture(scope="module")
def model():
    return newscat.load()


@pytest.mark.parametrize("language", FOOTBALL)
def test_each_language_is_identified_and_gets_a_subcategory(model, language):
    batch = model.score_batch([FOOTBALL[language]])
    assert (batch.languages, batch.classify()[0].predicted) == ([language], "sports/soccer")


@pytest.mark.parametrize("language", UNREAD)
def test_a_language_that_the_model_lacks_is_named_and_not_placed(model, language):
    batch = model.score_batch([UNREAD[language]])
    assert (batch.languages, batch.classify()[0].basis) == ([language], "other-language")


@pytest.mark.parametrize(
    "text", ["zzz 8080 9090", "v3.8.8", "Kubernetes 1.31", "Los Angeles", "Hasta la vista"]
)
def test_a_few_odd_words_are_not_another_language(model, text):
    assert model.classify(text).basis != "other-language"


@settings(max_examples=25)
@given(
    st.lists(st.sampled_from([*FOOTBALL.values(), *UNREAD.values(), ""]) | st.text(max_size=20), max_size=12)
)
def test_a_verdict_does_not_depend_on_the_other_stories_of_its_batch(model, texts):
    for verdict, text in zip(model.classify(texts), texts, strict=True):
        alone = model.classify(text)
        assert verdict == replace(alone, confidence=pytest.approx(alone.confidence, abs=1e-4))


def test_an_english_story_loads_no_other_language():
    model = newscat.load()
    model.classify([FOOTBALL["en"], FOOTBALL["de"]])
    assert [code for code, part in model.language_models.items() if "model" in vars(part)] == ["de"]


def test_unspaced_scripts_count_characters_towards_too_few_words(model):
    hints = LanguageHints(["zh", "zh"])
    verdicts = model.score_batch(["足球", "足球世界杯决赛"], None, None, hints).classify()
    assert [verdict.basis for verdict in verdicts] == ["too-few-words", "model"]


def test_a_feed_decides_a_short_title_but_not_a_clear_one(model):
    titles = ["Festival de Cannes", FOOTBALL["en"]]
    for code in ("es", "fr", "pt"):
        assert model.score_batch(None, titles, None, LanguageHints([code] * 2)).languages == [code, "en"]
    # Most of the feed's stories overrule a wrong declaration.
    titles = [FOOTBALL["pt"]] * 3 + titles[:1]
    assert model.score_batch(None, titles, None, LanguageHints(["es"] * 4, [1] * 4)).languages == ["pt"] * 4


def test_an_explanation_adds_up_in_the_language_of_its_story(model):
    explanation = model.explain(GERMAN_BUSINESS)
    assert explanation.verdict.predicted == "business/economy"
    for reason in explanation.reasons:
        assert reason.bias + sum(item.weight for item in reason.evidence) == pytest.approx(
            reason.score, abs=1e-3
        )
    start, end = explanation.reasons[0].evidence[0].text_spans[0]
    assert GERMAN_BUSINESS[start:end] in ("Notenbank", "Leitzins", "Inflation", "Konjunktur")


def test_words_follow_the_language(model):
    shares = model.word_shares("Bundestag")
    assert (shares.languages, shares.home[0]) == (("de",), "politics")
    assert model.word_shares("google").languages == ("en",)
    assert "bundesliga" in dict(model.telling_terms("sports/soccer", language="de-AT"))
    with pytest.raises(newscat.NewscatError, match=r"one of ar, de, .* not 'xx'"):
        model.word_shares("word", language="xx")


def test_saving_and_pickling_keep_every_language(model):
    texts = list(FOOTBALL.values())[:3]
    for copy in (newscat.Model.from_bytes(model.to_bytes()), pickle.loads(pickle.dumps(newscat.load()))):
        assert np.array_equal(copy.probabilities(texts), model.probabilities(texts))


def test_a_model_of_a_language_that_cannot_be_identified_refuses_no_story(model):
    unknown = replace(model, languages=("jv",), language_models={})
    assert all(verdict.basis != "other-language" for verdict in unknown.classify(list(UNREAD.values())))


def test_a_base_is_extended_in_the_language_of_the_labelled_stories(model):
    places = ["im Norden", "auf dem Land", "in der Stadt", "am Waldrand", "im Garten", "auf dem Dach"]
    texts = [f"Imker {place} ernten viel Honig, weil die Bienenvölker gesund sind" for place in places]
    extended = newscat.train(pa.table({"text": texts, "category": ["bienen"] * len(texts)}), base=model)
    assert extended.languages == ("de",)
    verdicts = extended.classify(
        ["Die Imker freuen sich über Honig und gesunde Bienenvölker", *FOOTBALL.values()]
    )
    assert [verdict.path[0] for verdict in verdicts] == ["bienen", *["sports"] * len(FOOTBALL)]
    assert extended.explain(FOOTBALL["fr"]).reasons[0].path == ("sports",)


def test_an_archive_stores_languages_and_uses_the_declared_one(tmp_path):
    def write_feed(name, language, titles):
        items = "".join(f"<item><title>{title}</title><guid>{name}{title}</guid></item>" for title in titles)
        content = f"<rss><channel><title>{name}</title><language>{language}</language>{items}</channel></rss>"
        (tmp_path / f"{name}.xml").write_text(content, encoding="utf-8")
        return tmp_path / f"{name}.xml"

    with newscat.Archive(tmp_path / "news.db") as archive:
        archive.ingest(
            [write_feed("a", "pt-BR", ["Festival de Cannes"]), write_feed("b", "en", [GERMAN_BUSINESS])]
        )
        assert [story.title for story in archive.search(language="pt").stories] == ["Festival de Cannes"]
        (story,) = archive.search(language="de", category="business").stories
        assert archive.explain(story.id).verdict.predicted == "business/economy"


def test_marathi_is_told_from_hindi(model):
    assert model.score_batch([MARATHI, FOOTBALL["hi"]]).languages == ["mr", "hi"]


def test_identification_takes_any_text():
    stories = Stories.from_texts([f"{FOOTBALL['fr']}\x00\uffff", "123", "", None])
    assert get_language_codes(identify_languages(stories).languages) == ["fr", None, None, None]


def test_language_tags_are_normalized():
    assert list(map(normalize_language, ["pt-BR", " DE_at", "iw", "nb-NO", ""])) == [
        "pt",
        "de",
        "he",
        "no",
        "",
    ]
