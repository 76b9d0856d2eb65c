from collections import Counter
from fractions import Fraction
from itertools import combinations


def clean(baskets):
    return [members for basket in baskets if (members := sorted(set(basket) - {None}))]


def itemsets(baskets, minsup, min_count=1, max_len=99):
    baskets = clean(baskets)
    counts = Counter(
        subset
        for basket in baskets
        for size in range(1, min(len(basket), max_len) + 1)
        for subset in combinations(basket, size)
    )
    return {
        subset: n for subset, n in counts.items() if n >= min_count and Fraction(n, len(baskets)) >= Fraction(minsup)
    }


def rules(baskets, minsup, minconf, min_lift="0", max_consequent=99, **limits):
    """Each rule's measures, in exact fractions."""
    frequent, n, found = itemsets(baskets, minsup, **limits), len(clean(baskets)), {}
    for whole, count in frequent.items():
        for size in range(1, min(len(whole) - 1, max_consequent) + 1):
            for head in combinations(whole, size):
                body = tuple(item for item in whole if item not in head)
                support, confidence, prior = (
                    Fraction(count, n),
                    Fraction(count, frequent[body]),
                    Fraction(frequent[head], n),
                )
                if confidence >= Fraction(minconf) and confidence / prior >= Fraction(min_lift):
                    certain = float("inf") if prior < 1 else None
                    found[body, head] = {
                        "rule": f"{{{', '.join(map(str, body))}}} => {{{', '.join(map(str, head))}}}",
                        "count": count,
                        "support": float(support),
                        "confidence": float(confidence),
                        "lift": float(confidence / prior),
                        "leverage": float(support - Fraction(frequent[body], n) * prior),
                        "conviction": float((1 - prior) / (1 - confidence)) if confidence < 1 else certain,
                        "antecedent_count": frequent[body],
                        "consequent_count": frequent[head],
                        "baskets": n,
                    }
    return found
