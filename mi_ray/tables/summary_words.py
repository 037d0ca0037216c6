"""The words by which people label a row of totals, means or spreads."""

import re
import unicodedata

_CENTRES = """
total totals subtotal subtotals sub-total sum sums mean means average averages averaged avg ave median overall all
geomean aggregate combined pooled summary σ ∑ ø ⌀ μ x̄
summe gesamt gesamtsumme gesamtergebnis ergebnis insgesamt zwischensumme mittel mittelwert durchschnitt schnitt
somme sous-total totaux moyenne médiane suma soma promedio media média mediana totale somma subtotale
totaal subtotaal som gemiddelde gemiddeld summa totalt medel medelvärde gennemsnit gjennomsnitt yhteensä keskiarvo
razem średnia celkem průměr összesen átlag toplam ortalama jumlah rata-rata tổng σύνολο
итого итог всего сумма среднее разом всього середнє المجموع الإجمالي المتوسط میانگین कुल औसत
"""
_SPREADS = """
std stds stdev stddev sd s.d se sem deviation var variance min max minimum maximum range count best worst
standardabweichung écart-type desviación δ delta difference improvement gain
"""
# A mean or a sum is also a way to pool features. These are never a setting.
_TOTALS = """
total totals subtotal subtotals sub-total overall gesamt gesamtsumme gesamtergebnis insgesamt zwischensumme totaux
totale totaal totalt итого всего 合计 合計 总计 總計 総計 小计 小計 합계
"""
_UNSPACED = "合计|合計|总计|總計|総計|小计|小計|总和|總和|平均|均值|中位数|中央値|全体|汇总"
_UNSPACED += "|합계|총계|소계|평균|รวม|เฉลี่ย"
_UNSPACED_SPREADS = "标准差|標準差|標準偏差|표준편차"
_FILLERS = """
grand general général geral weighted macro micro geometric arithmetic standard dev of over across the models runs
seeds rows methods value values score scores result results ± +/- &
"""
CENTRES, SPREADS, FILLERS = (frozenset(words.casefold().split()) for words in (_CENTRES, _SPREADS, _FILLERS))
_EXTREMES = frozenset({"min", "max", "minimum", "maximum", "best", "worst"})
_MOST_WORDS = 6  # more make a caption


def _words(label: str) -> list[str]:
    """Only spaces and brackets part words, so that `mean-teacher` and `total.png` stay names."""
    parts = re.split(r"[\s()\[\]±,]+", unicodedata.normalize("NFKC", label).casefold())
    words = [word for part in parts if (word := part.strip(".:*_-–—="))]
    joined = [re.split("[_/-]", word) for word in words]  # as in grand_total or macro-avg
    known = CENTRES | SPREADS | FILLERS
    return [
        each for word, own in zip(words, joined, strict=True) for each in (own if known >= {*own} else [word])
    ]


def mentions_summary(label: str) -> bool:
    """As `ResNet total` does; but so does `Mean Teacher`."""
    words = _words(label)
    is_named = not (CENTRES.isdisjoint(words) and SPREADS.isdisjoint(words))
    return len(words) <= _MOST_WORDS and (
        is_named or bool(re.search(f"{_UNSPACED}|{_UNSPACED_SPREADS}", label))
    )


def is_summary_label(label: str) -> bool:
    """Whether it says nothing else, as `Average (9 models)` does."""
    words = set(_words(re.sub(r"(?<=\S) ?[(（\[].*", "", label))) - FILLERS
    others = words - CENTRES - SPREADS
    return mentions_summary(label) and all(
        re.fullmatch(f"({_UNSPACED}|{_UNSPACED_SPREADS}).?", word) for word in others
    )


def is_total_label(label: str) -> bool:
    return is_summary_label(label) and not set(_TOTALS.split()).isdisjoint(_words(label))


def is_extreme_label(label: str) -> bool:
    return is_summary_label(label) and not _EXTREMES.isdisjoint(_words(label))
