"""The feature templates in plain Python, for testing and timing the compiled ones."""

from itertools import pairwise

from rclib.data.questions import PLACEHOLDER, is_marker, sentence_starts
from rclib.data.words import is_content


def mean(values):
    return sum(values) / len(values) if values else 0


def plain_features(p, q, p_trees, q_tree):
    """A row for each candidate, in order of first mention.

    p and q are tokens, and p has a tree for each sentence.
    """
    gap = q.index(PLACEHOLDER)
    places = {}
    for i, token in enumerate(p):
        places.setdefault(token, []).append(i)
    sentences = [p[a:b] for a, b in pairwise([*sentence_starts(p), len(p)])]
    bags = [set(sentence) for sentence in sentences]
    content = [(j, w) for j, w in enumerate(q) if is_content(w) and w in places]
    entities = {w for w in q if is_marker(w)}
    verbs = {
        w for w, word in zip(q, q_tree, strict=True) if word.tag == "VERB" and w != PLACEHOLDER
    } - entities

    def arcs(tokens, tree):
        return {
            (tokens[w.head], w.relation, token)
            for token, w in zip(tokens, tree, strict=True)
            if w.head >= 0
        }

    def away(w, i):
        return min(abs(place - i) for place in places[w])

    def matches(i, left, right):
        if left > min(i, gap) or right > min(len(p) - i, len(q) - gap) - 1:
            return False
        return (
            p[i - left : i] == q[gap - left : gap]
            and p[i + 1 : i + 1 + right] == q[gap + 1 : gap + 1 + right]
        )

    asked, told = arcs(q, q_tree), set().union(*map(arcs, sentences, p_trees))
    rows = []
    for e, mentions in places.items():
        if is_marker(e):
            shapes = [(left, right) for left in range(3) for right in range(3) if left or right]
            rows.append(
                [
                    e in places,
                    e in q,
                    len(mentions),
                    mentions[0],
                    *(any(matches(i, *shape) for i in mentions) for shape in shapes),
                    min(mean([away(w, i) for _, w in content]) for i in mentions),
                    min(mean([min(away(w, i), 20) for _, w in content]) for i in mentions),
                    min(mean([min(away(w, i + j - gap), 8) for j, w in content]) for i in mentions),
                    mean([min(20, *(away(w, i) for i in mentions)) for _, w in content]),
                    any(e in bag and bag & (entities - {e}) for bag in bags),
                    any(e in bag and bag & verbs for bag in bags),
                    any((w, r, e) in told for w, r, d in asked if d == PLACEHOLDER),
                    any((e, r, w) in told for h, r, w in asked if h == PLACEHOLDER),
                ]
            )
    return rows


def plain_inputs(corpus, parses):
    """The arguments of `plain_features` for each question of a fully parsed corpus."""
    store = corpus.store
    read = parses.reader()
    passages = {}
    for row, number in zip(corpus.rows, corpus.passages, strict=True):
        if number not in passages:
            first, last = store.first_sentences[number : number + 2]
            starts = store.sentence_starts[first : last + 1]
            trees = [read(start, end) for start, end in pairwise(starts)]
            passages[number] = store.tokens(starts[0], starts[-1]), trees
        p, p_trees = passages[number]
        start, end = store.question_starts[row : row + 2]
        yield p, store.tokens(start, end), p_trees, read(start, end)
