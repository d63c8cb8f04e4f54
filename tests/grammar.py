"""Random kernels, as text, from a grammar.

In a rule, `{integer}` stands for a smaller phrase of that kind, and `{+ - *}` for one of its words.
Variables named a, b and c hold integers, and p, q and r any numbers.
"""

import random
import re

ITEMS = 37  # two whole vectors and a part
INTEGERS = [f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u")]
FLOATS = ["float16", "float32", "float64"]
LOOP_LENGTHS = [0, 1, 2, 3, 5, 31, 32, 33, 40]
MOST_TURNS = 200  # of nested loops together

LEAVES = {
    "integer": [
        *["{a b c i n u[i] v[i]}"] * 7,
        "{counter}",
        "({-4 -1 0 1 2 3 7 9})",
        "{255 256 2147483648 1099511627777}",
    ],
    "number": [*["{p q r x[i] z[i] g}"] * 6, *["({0.1 -2.5 0.0 3e9 360})"] * 5, "{integer}"],
    "condition": [
        "{integer} {< <= == != > >=} {integer}",
        "{number} {< <= == != > >=} {number}",
        "i % 3 == 0",
        "n > 5",
        "i < 20",
    ],
    "index": ["i", "i", "-1 - i", "(i + 1) % 37", "max(i - 1, 0)", "i // 9", "i % n", "i - 2"],
    "bounded": ["np.clip(np.fmin(np.float64({number}), 1e12), -1e12, 1e12)"],
}
BRANCHES = {
    "integer": [
        *["({integer} {+ + - - * // % & | ^} {integer})"] * 5,
        "({integer} {<< >>} ({integer} % {5 70}))",
        "({- ~ abs}({integer}))",
        "{min max}({integer}, {integer})",
        "({integer} if {condition} else {integer})",
        "{u v}[{index}]",
        "int({condition})",
        "int(np.{int8 uint8 int16 uint16 int32 uint32 int64}({integer}))",
        "{int round math.floor math.ceil}({bounded})",
        "{TABLE ROW (a,7,i) box}[{integer} % 3 - 1]",
        "({integer} ** {2 3 (i%4)})",
        "({integer} {and or} {integer})",
        "sum({integer} * t for t in range({3 33 i%3}) if t != {integer})",
        "{call}",
    ],
    "number": [
        *["({number} {+ + - * * / // %} {number})"] * 6,
        "{- abs float np.float32 np.float64 x.dtype.type}({number})",
        "{min max}({number}, {number})",
        "({number} if {condition} else {number})",
        "{x z}[{index}]",
        "np.{sqrt floor rint}(1.0 * {number})",
        "(({condition}) * {number})",
        "(np.{uint8 int16 uint32}({integer}) {+ * ^} {3 i np.int8(b)})",
        "({integer} + 0)",
    ],
    "condition": [
        *LEAVES["condition"],
        "({condition} {and or} {condition})",
        "(not {condition})",
        "0 <= {integer} < {integer}",
        "{integer} in (0, 2, b)",
    ],
    "index": [*LEAVES["index"], "{integer} % 37", "{counter}"],
    "bounded": LEAVES["bounded"],
}
STATEMENTS = [
    *["{a b c} {= += -= ^=} {integer}", "{p q r} {= += *=} {number}"] * 3,
    "a, b = b, a",
    "box[0], box[2] = box[2], box[0]",
    "box[{0 1 a%3}] = {integer}",
    "state.count += {integer}",
    "notes['best'] = max(notes['best'], {number})",
]
STORES = ["y[i] {= += ^=} {integer}", "w[i] {= +=} {number}", "y[i] = {bounded}"]
LOOPS = [
    *["for K in range(LENGTH):"] * 2,
    "for K in range({integer} % (LENGTH + 1)):",
    "for K in range(i % 5, LENGTH, 3):",
    "for K in range(LENGTH, i % 4, -2):",
    "for K, c in enumerate(range(2, LENGTH)):",
    "for K, r in zip(range(LENGTH), x):",
    "K = 0\nwhile K < LENGTH and {condition}:\n    K += 1",
]
START = """\
    p, q, r, box = 0, x[i], 0.5, [1, a, i]
    state, notes = SimpleNamespace(count=0), {'best': -1}"""
END = """\
    y[i] += a + 3 * b + 5 * c + box[0] - box[1] + 2 * box[2] + state.count
    last[i, 0], last[i, 1], last[i, 2], last[i, 3] = p, q, r, notes['best']
"""


class Writer:
    def __init__(self, seed):
        self.rng, self.is_in_kernel, self.call = random.Random(seed), False, "state.count"
        self.counters, self.turns, self.loops_written = [], 1, 0

    def expand(self, rule, depth):
        return re.sub(r"\{(.*?)\}", lambda found: self.phrase(found[1], depth), rule)

    def phrase(self, kind, depth):
        if kind == "counter":
            return self.rng.choice([f"({name} % {ITEMS})" for name in self.counters] + ["0"])
        if kind == "call":
            return self.expand(self.call, depth)
        if kind not in LEAVES:
            return self.rng.choice(kind.split())
        rules = BRANCHES if depth > 0 else LEAVES
        return self.expand(self.rng.choice(rules[kind]), depth - self.rng.randint(1, 2))

    def statement(self):
        return self.expand(self.rng.choice(STATEMENTS + STORES * self.is_in_kernel), 2)

    def exit(self, depth):
        ways = ["return" if self.is_in_kernel else "return b, q"]
        way = self.rng.choice(ways + ["break", "continue"] * 2 * bool(self.counters))
        return [self.expand("if {condition}:", 1), f"    {self.statement()}", f"    {way}"]

    def branch(self, depth):
        lines = [self.expand("if {condition}:", 2), *self.block(depth - 1)]
        if self.rng.random() < 0.5:
            head = self.expand(self.rng.choice(["else:", "elif {condition}:"]), 1)
            lines += [head, *self.block(depth - 1)]
        return lines

    def loop(self, depth):
        self.loops_written += 1
        name, before = f"k{self.loops_written}", (self.counters, self.turns)
        length = self.rng.choice([n for n in LOOP_LENGTHS if n * self.turns <= MOST_TURNS])
        head = self.rng.choice(LOOPS).replace("K", name).replace("LENGTH", str(length))
        lines = self.expand(head, 1).splitlines()
        self.counters, self.turns = [*self.counters, name], self.turns * max(length, 2)
        lines += self.block(depth - 1)
        self.counters, self.turns = before
        return lines + (["else:", *self.block(0)] if self.rng.random() < 0.2 else [])

    def block(self, depth, count=None):
        kinds = [lambda _: [self.statement()]] * 3 + [self.exit]
        kinds += [self.branch, self.loop] * 2 * (depth > 0)
        chosen = self.rng.choices(kinds, k=count or self.rng.randint(1, 3))
        return [f"    {line}" for kind in chosen for line in kind(depth)]

    def program(self):
        lines = []
        if self.rng.random() < 0.4:
            lines += ["def helper(a, b, i, n, u, v, x, z, c=4, g=1.5):", START, *self.block(1)]
            lines += ["    return a + box[0] + state.count, p"]
            self.call = "helper({integer}, {integer}, i, n, u, v, x, z)[0]"
        self.is_in_kernel = True
        lines += ["def kernel(i, y, w, last, u, v, x, z, n, g):", "    a, b, c = 0, u[i], 3", START]
        return "\n".join([*lines, *self.block(3, self.rng.randint(2, 4)), END])
