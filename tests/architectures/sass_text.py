"""What an instruction means, worked out from nvdisasm's text alone."""

import re

NEXT, BRANCH, CALL, INDIRECT_CALL, RETURN, EXIT, BARRIER, TRAP, UNKNOWN = range(9)
WORD = 0xFFFFFFFF
ZERO = 255
FILES = {"R": 0, "P": 1, "UR": 2, "UP": 3}
SPECIAL = {"SR_LANEID": 0, "SR_CgaCtaId": 0x88}
SPECIAL |= {f"SR_TID.{axis}": 0x21 + n for n, axis in enumerate("XYZ")}
SPECIAL |= {f"SR_CTAID.{axis}": 0x25 + n for n, axis in enumerate("XYZ")}
ACCESS = re.compile(r"(LD|ST|ATOM|RED)([GSL]?)")
REGISTER = re.compile(r"(U?[RP])(\d+|Z|T)")
#: Their first operand is not a destination.
WRITE_NOTHING = re.compile(
    r"ST[GSL]?|REDG?|BRA|BRXU?|CALL|RET|WARPSYNC|NANOSLEEP|BAR|BREAK|EXIT|CCTL|LDGSTS|SYNCS|UBLKCP"
)


class Unchecked(Exception):
    """The text does not say: a relocated code address, or a special register that we never use."""


def hashed(kind, number):
    return (number * 64 + kind + 1) * 2654435761 & WORD


def signed(value, bits=32):
    return value - (value >> (bits - 1) << bits)


class Instruction:
    def __init__(self, text, symbols):
        self.text, self._symbols = text, symbols
        text = re.sub(r"\s*\(\*.*\*\)|\.reuse", "", text)
        self.guard, name, rest = re.fullmatch(r"(?:@(\S+) )?(\S+) ?(.*)", text).groups()
        self.name, *self.options = name.split(".")
        self.operands = rest.split(", ") if rest else []

    def has(self, *options):
        return any(option in self.options for option in options)

    def flow(self):
        through_register = bool(re.match(r"U?R\d", "".join(self.operands[:1])))
        if self.name == "CALL":
            return CALL if not through_register else INDIRECT_CALL if self.has("ABS") else UNKNOWN
        if self.name == "BAR":
            return NEXT if self.has("ARV") else BARRIER
        named = {"BRA": BRANCH, "RET": RETURN, "EXIT": EXIT, "BPT": TRAP, "UCGABAR_WAIT": BARRIER}
        return named.get(self.name, UNKNOWN if self.name in ("BRX", "BRXU", "JMX") else NEXT)

    def barrier(self):
        """A BAR's number and count of threads."""
        if self.name != "BAR":
            return None
        numbers = [it for it in self.operands if not re.fullmatch(r"!?U?P\w", it)]
        return " ".join([*numbers, "0x0"][:2]).replace("RZ", f"R{ZERO}")

    def lanes(self):
        """A WARPSYNC's mask, unless it is in a constant bank or a uniform register."""
        if self.name != "WARPSYNC":
            return None
        masks = [it for it in self.operands if re.fullmatch(r"R\w+|0x\w+", it)]
        masks += ["0xffffffff"] * self.has("ALL")
        return masks[0].replace("RZ", f"R{ZERO}") if masks else None

    def poll(self):
        if self.name != "SYNCS" or not self.has("PHASECHK"):
            return None
        terms = self.operands[1].strip("[]").split("+")
        address = [
            next((it for it in terms if it.startswith(start)), absent)
            for start, absent in (("R", "RZ"), ("UR", "URZ"), ("0x", "0x0"))
        ]
        return re.sub(r"\bRZ", f"R{ZERO}", " ".join([*address, self.operands[2]]))

    def signals(self):
        copies = ("ARRIVES", "UBLKCP", "UBLKRED", "UTMALDG", "STAS", "REDAS", "UTCBAR")
        return self.name in copies or (self.name == "SYNCS" and not self.poll())

    def label(self):
        return re.search(r"`\((.*)\)", self.text)[1]

    def unconditional(self):
        predicated = any(re.fullmatch(r"!?U?P\d", it) for it in self.operands)
        return not (self.guard or predicated or self.has("DIV", "CONV"))

    def size(self):
        for option in self.options:
            if found := re.fullmatch(r"(?:[USF]|BF)?(8|16|32|64|128|256)(?:x(\d))?", option):
                return int(found[1]) // 8 * int(found[2] or 1)
        return 4

    def access(self):
        """The fields of sass::Access, in its order."""
        if not (found := ACCESS.fullmatch(self.name)):
            return None
        kind = {"LD": 0, "ST": 1}.get(found[1], 2)
        space = 1 if found[1] == "RED" else " GSL".index(found[2] or " ")
        inside = re.search(r"\[([^][]*)\](?:,|$)", self.text)[1]
        base = re.match(r"R(\d+|Z)((?:\.\w+)*)", inside)
        uniform = re.search(r"UR(\d+)", inside)
        offset = re.search(r"(-?0x\w+)$", inside)
        scale = re.search(r"\.X(\d+)", inside)
        number = ZERO if not base or base[1] == "Z" else int(base[1])
        wide = space < 2 and self.has("E") and not (base and "U32" in base[2])
        wide = wide and (not uniform or not base or "64" in base[2])
        results = re.findall(r"\bR(\d+|Z), ", re.split(r"desc|\[", self.text)[0])
        result = results[-1] if results else "Z"
        source = self.text.rpartition(", R")[2].removesuffix(".reuse").replace("Z", str(ZERO))
        return [
            kind, space, self.size(), number, int(wide and number != ZERO),
            int(scale[1]).bit_length() - 1 if scale else 0, int(uniform[1]) if uniform else -1,
            signed(int(offset[1], 16) & WORD) if offset else 0,
            ZERO if result == "Z" else int(result),
            int(source) if kind == 1 and self.size() <= 16 else -1,
        ]  # fmt: skip

    def written(self):
        """The registers that it surely writes."""
        if WRITE_NOTHING.fullmatch(self.name):
            return set()
        names, seen_register = set(), False
        for index, operand in enumerate(self.operands):
            if not (found := REGISTER.fullmatch(operand)):
                break
            file, number = found.groups()
            if file.endswith("R"):
                if seen_register or self.name.endswith(("SETP", "PLOP3", "FCHK")):
                    break
                seen_register = True
            elif index > {"IADD3": 2, "UIADD3": 2, "R2P": 0, "VOTEU": 0, "VOTE": 0}.get(
                self.name, 1
            ):
                break
            if number.isdigit():
                count = self._words() if file.endswith("R") else 1
                names |= {f"{file}{int(number) + n}" for n in range(count)}
        return names

    def _words(self):
        if ACCESS.fullmatch(self.name) or self.name in ("LDC", "ULDC", "LDCU"):
            return max(1, self.size() // 4)
        double = self.name in ("DADD", "DMUL", "DFMA", "LEPC") or self.has("WIDE", "64")
        double |= self.name in ("F2F", "I2F") and self.options[:1] == ["F64"]
        double |= self.name == "F2I" and self.has("S64", "U64")
        double |= self.name.endswith("IMNMX") and self.has("S64", "U64")
        return 2 if double or (self.name in ("CS2R", "CS2UR") and not self.has("32")) else 1

    def value(self, operand, word=0):
        """An operand's 32 bits. A minus is left to the caller, since it can add a carry."""
        if operand[0] in "~!":
            return self.value(operand[1:], word) ^ (WORD if operand[0] == "~" else 1)
        if found := REGISTER.fullmatch(operand):
            if not found[2].isdigit():
                return int(found[2] == "T")
            number = int(found[2]) + word
            value = hashed(FILES[found[1]], number)
            return value >> 9 & 1 if "P" in found[1] else value % 32 if number % 5 == 0 else value
        if found := re.fullmatch(r"c\[(\w+)\] ?\[(.*)\]", operand):
            offset = sum(self.value(part) for part in found[2].split("+"))
            return hashed(8 + int(found[1], 16), (offset + 4 * word) & WORD)
        if found := re.fullmatch(r"32@(lo|hi)\((.*)\)", operand):
            name, _, addend = found[2].strip("()").partition(" + ")
            if name not in self._symbols:
                raise Unchecked
            return self._symbols[name] + int(addend or "0", 16) >> 32 * (found[1] == "hi") & WORD
        if operand in SPECIAL:
            return hashed(4, SPECIAL[operand])
        if re.fullmatch(r"-?0x\w+", operand):
            return int(operand, 16) >> 32 * word & WORD
        raise Unchecked

    def _term(self, operand):
        negated = operand[0] == "-" and not operand.startswith("-0x")
        return (self.value(operand[1:]) ^ WORD) + 1 if negated else self.value(operand)

    def _pair(self, operand):
        return self.value(operand, 1) << 32 | self.value(operand)

    def results(self):
        """What it computes, by register."""
        name = self.name.removeprefix("U")
        predicates = [it for it in self.operands if re.fullmatch(r"!?U?P[\dT]", it)]
        target, *sources = [it for it in self.operands if it not in predicates] or [None]
        if name == "ISETP":
            return {predicates[0]: self._compare([target, *sources], *predicates[2:])}
        if name == "PLOP3":
            row = sum(self.value(it) << 2 - n for n, it in enumerate(predicates[2:]))
            return {predicates[0]: int(target, 16) >> row & 1}
        carries = predicates[-2 if name == "IADD3" else -1 :] if self.has("X") else []
        value = self._compute(name, sources, predicates) + sum(map(self.value, carries))
        file, number = REGISTER.fullmatch(target).groups()
        found = {target: value & WORD}
        if number.isdigit() and self._words() == 2:
            found[f"{file}{int(number) + 1}"] = value >> 32 & WORD
        if len(predicates) > len(carries):
            found[predicates[0]] = int(value != 0 if name == "LOP3" else value > WORD)
        return found

    def _compare(self, sources, other, low_words=None):
        left, right = (
            self.value(it) if self.has("U32") else signed(self.value(it)) for it in sources
        )
        holds = {"LT": left < right, "EQ": left == right, "GT": left > right}
        holds |= {"GE": not holds["LT"], "NE": not holds["EQ"], "LE": not holds["GT"]}
        combine = max if self.has("OR") else min
        if low_words and left == right:
            return combine(self.value(low_words), self.value(other))
        return combine(int(holds[self.options[0]]), self.value(other))

    def _compute(self, name, sources, predicates):
        if name in ("MOV", "LDC", "LDCU", "S2R", "S2UR", "R2UR"):
            return self._pair(sources[0]) if self.has("64") else self.value(sources[0])
        if name == "SEL":
            return self.value(sources[1 - self.value(predicates[0])])
        if name in ("IADD3", "VIADD", "IADD"):
            return sum(map(self._pair if self.has("64") else self._term, sources))
        if name == "IMAD":
            a, b = (self.value(it) for it in sources[:2])
            if not self.has("WIDE", "HI"):
                return a * b + self._term(sources[2])
            product = a * b if self.has("U32") else signed(a) * signed(b)
            return product + self._pair(sources[2]) >> 32 * self.has("HI")
        values = [self.value(it) for it in sources]
        if name == "LOP3":
            *inputs, table = values
            rows = (
                sum((it >> bit & 1) << 2 - n for n, it in enumerate(inputs)) for bit in range(32)
            )
            return sum((table >> row & 1) << bit for bit, row in enumerate(rows))
        if name == "LEA":
            wide = signed(values[0]) if self.has("SX32") else values[-2] << 32 | values[0]
            shifted = wide << values[-1] >> 32 if self.has("HI") else values[0] << values[-1]
            return (shifted & WORD) + values[1]
        assert name == "SHF", self.text
        wide = values[2] << 32 | values[0]
        wide = signed(wide, 64) if self.has("S32", "S64") else wide
        return (wide << values[1] if self.has("L") else wide >> values[1]) >> 32 * self.has("HI")
