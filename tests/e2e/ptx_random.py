"""Random kernels, each written both as PTX and as Python that walks every thread."""
import itertools
import random

HELPERS = """
def signed(x): return x - (x >> 31 << 32)
def quotient(a, b): return abs(a) // b * (1 if a >= 0 else -1)
"""
OPERATIONS = [
    ("add.s32", "{} + {}"), ("add.s32", "{} + {}"), ("sub.s32", "{} - {}"), ("mul.lo.s32", "{} * {}"),
    ("and.b32", "{} & {}"), ("or.b32", "{} | {}"), ("xor.b32", "{} ^ {}"), ("max.u32", "max({}, {})"),
    ("min.s32", "min(signed({}), signed({}))"), ("max.s32", "max(signed({}), signed({}))"),
]
BY_SMALL_NUMBER = [
    ("shl.b32", "{0} << {1}"), ("shr.u32", "{0} >> {1}"), ("shr.s32", "signed({0}) >> {1}"), ("div.u32", "{0} // {1}"),
    ("rem.u32", "{0} % {1}"), ("div.s32", "quotient(signed({0}), {1})"), ("mul.lo.s32", "{0} * {1}"),
    ("rem.s32", "signed({0}) - quotient(signed({0}), {1}) * {1}"),
]
RELATIONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
CONSTANTS = [0, 1, 2, 3, 7, 8, 31, 32, 48, 64, 100, 127, 128, 256, 1000, 2**31 - 40, 2**32 - 1, 2**32 - 32]
SPECIAL = ["%tid.x", "%tid.y", "%ctaid.x", "%ctaid.y"]
VARIABLES = 6


class RandomKernel:
    def __init__(self, seed, reads_data):
        self.random = random.Random(seed)
        self.reads_data = reads_data
        self.grid = self.random.choice([(11, 1), (5, 3), (1, 7), (18, 1)])
        self.block = self.random.choice([(96, 1), (16, 6), (32, 3), (40, 1), (5, 3)])
        self.ptx, self.python, self.depth = [], [], 1
        self.numbers = itertools.count(4 + VARIABLES)
        self.readable = [f"r{i}" for i in range(4 + VARIABLES)]
        for i, special in enumerate(SPECIAL):
            self.ptx.append(f"mov.u32 r{i}, {special};")
        for i in range(4, 4 + VARIABLES):
            a, b, factor = self.random.randrange(4), self.random.randrange(4), self.random.choice([0, 1, 4, 32, 96])
            self.emit(f"mad.lo.s32 r{i}, r{a}, {factor}, r{b};", f"r{i} = r{a} * {factor} + r{b}")
        self.statements(8)

    def emit(self, ptx, python):
        self.ptx.append(ptx)
        self.python.append(" " * self.depth + python)

    def register(self):
        return self.random.choice(self.readable)

    def operand(self):
        return self.register() if self.random.random() < 0.4 else self.random.choice(CONSTANTS)

    def variable(self):
        return f"r{self.random.randrange(4, 4 + VARIABLES)}"

    def condition(self):
        name = f"p{next(self.numbers)}"
        a, b, relation = self.register(), self.operand(), self.random.choice(list(RELATIONS))
        if self.reads_data and self.random.random() < 0.3:
            self.emit(f"ld.const.u32 data, [flags]; setp.ne.u32 {name}, data, 0;", f"{name} = coin() < 0.5")
        elif self.random.random() < 0.5:
            self.emit(f"setp.{relation}.u32 {name}, {a}, {b};", f"{name} = {a} {RELATIONS[relation]} {b}")
        else:
            self.emit(f"setp.{relation}.s32 {name}, {a}, {b};",
                      f"{name} = signed({a}) {RELATIONS[relation]} signed({b})")
        return name

    def statements(self, count):
        kinds = [self.arithmetic] * 4 + [self.access] * 3 + [self.flop, self.select]
        if self.depth < 4:
            kinds += [self.loop, self.loop, self.branch]
        for _ in range(count):
            self.random.choice(kinds)()

    def nested(self, count):
        self.depth += 1
        self.statements(count)
        self.depth -= 1

    def arithmetic(self):
        out, a, choice = self.variable(), self.register(), self.random.random()
        if choice < 0.3:
            a, b, (opcode, formula) = out, self.operand(), OPERATIONS[0]
        elif choice < 0.65:
            b, (opcode, formula) = self.operand(), self.random.choice(OPERATIONS)
        elif choice < 0.95:
            b, (opcode, formula) = self.random.choice([1, 2, 3, 5, 8, 31]), self.random.choice(BY_SMALL_NUMBER)
        else:
            b, opcode, formula = 0xAAAAAAAB, "mul.hi.u32", "{} * {} >> 32"
        self.emit(f"{opcode} {out}, {a}, {b};", f"{out} = ({formula.format(a, b)}) & 0xffffffff")

    def select(self):
        out, a, b, condition = self.variable(), self.register(), self.operand(), self.condition()
        self.emit(f"selp.b32 {out}, {a}, {b}, {condition};", f"{out} = {a} if {condition} else {b}")

    def flop(self):
        condition = self.condition()
        self.emit(f"@{condition} add.f32 f, f, f; mul.f32 f, f, f;", f"flops += 1 + {condition}")

    def access(self):
        a, b, pitch = self.register(), self.register(), self.random.choice([0, 4, 12, 128, 400])
        is_write = self.random.random() < 0.3
        access = "st.global.f32 [at], f;" if is_write else "ld.global.f32 f, [at];"
        self.emit(f"mad.wide.s32 at, {a}, 4, base; mad.wide.u32 at, {b}, {pitch}, at; {access}",
                  f"touched.append(signed({a}) * 4 + {b} * {pitch} + {int(is_write)})")

    def branch(self):
        condition = self.condition()
        self.emit(f"@!{condition} bra else_{condition};", f"if {condition}:")
        self.nested(2)
        self.emit(f"bra end_{condition}; else_{condition}:", "else:")
        self.nested(1)
        self.ptx.append(f"end_{condition}:")

    def loop(self):
        i, end = f"r{next(self.numbers)}", f"r{next(self.numbers)}"
        first, step = self.random.choice([0, 0, "r0", "r2"]), self.random.choice([1, 2, 5])
        last, most = self.random.choice([99, self.register()]), step * self.random.choice([3, 6, 14 // self.depth])
        self.emit(f"mov.u32 {i}, {first}; min.u32 {end}, {last}, {most};", f"{i}, {end} = {first}, min({last}, {most})")
        self.emit(f"top_{i}:", "while True:")
        self.readable += [i, i]
        self.nested(3)
        if self.random.random() < 0.2:
            self.depth += 1
            condition = self.condition()
            self.emit(f"@{condition} bra end_{i};", f"if {condition}: break")
            self.depth -= 1
        del self.readable[-2:]
        self.emit(f"add.s32 {i}, {i}, {step};", f" {i} += {step}")
        self.emit(f"setp.lt.s32 p0, {i}, {end}; @p0 bra top_{i}; end_{i}:", f" if {i} >= {end}: break")

    def text(self):
        return "\n".join([".version 8.0", ".target sm_80", ".address_size 64", ".const .u32 flags;",
                          ".entry k(.param .u64 x) {", ".reg .b32 r<999>, data; .reg .pred p<999>;",
                          ".reg .b64 base, at; .reg .f32 f; ld.param.u64 base, [x];", *self.ptx, "ret; }", ""])

    def work(self):
        """FLOPs, then macro, midi and micro bytes."""
        names = {"coin": self.random.random}
        exec("\n".join([HELPERS, "def thread(r0, r1, r2, r3, touched, flops=0):", *self.python, " return flops"]),
             names)
        flops, macro, midi, micro = 0, set(), 0, 0
        for block in itertools.product(*map(range, self.grid)):
            touched = []
            for thread in itertools.product(*map(range, self.block)):
                flops += names["thread"](*thread, *block, touched)
            macro.update(touched)
            midi += len(set(touched))
            micro += len(touched)
        return flops, 4 * len(macro), 4 * midi, 4 * micro
