"""Writing one function in LLVM's assembly language, with Python's operators for its arithmetic."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

BOOL, BYTE, INDEX = np.dtype(bool), np.dtype(np.uint8), np.dtype(np.int64)


def type_name(dtype: np.dtype, size: int = 1) -> str:
    """Return LLVM's name for a scalar, or for a vector of `size` entries."""
    if dtype.kind == "f":
        entry = "float" if dtype.itemsize == 4 else "double"
    else:
        entry = "i1" if dtype == BOOL else f"i{8 * dtype.itemsize}"
    return entry if size == 1 else f"<{size} x {entry}>"


def _overload(dtype: np.dtype, size: int) -> str:
    """Return the suffix that picks an intrinsic's version for a type."""
    entry = f"f{8 * dtype.itemsize}" if dtype.kind == "f" else type_name(dtype)
    return entry if size == 1 else f"v{size}{entry}"


def _operator(floats: str, signed: str, unsigned: str = "", is_reflected: bool = False) -> Any:
    def apply(self: "Vector", other: Any) -> "Vector":
        a, b = self.paired(other)[:: -1 if is_reflected else 1]
        name = {"f": floats, "i": signed}.get(a.dtype.kind, unsigned or signed)
        dtype = BOOL if "cmp" in name else a.dtype
        return a.code.vector(f"{name} {a}, {b.name}", dtype, a.size)

    return apply


@dataclass(frozen=True, eq=False)
class Vector:
    """A value of any length, which LLVM splits into registers. With one entry it is a scalar.

    The operators have LLVM's meaning, so a long shift or a division by 0 is undefined. A product
    may be fused with a sum, as in XLA, but nothing is reordered.
    """

    code: "Routine"
    name: str
    dtype: np.dtype
    size: int

    __array_ufunc__ = None  # so that a NumPy number on the left defers to the operators here
    __add__ = __radd__ = _operator("fadd contract", "add")
    __mul__ = __rmul__ = _operator("fmul contract", "mul")
    __sub__ = _operator("fsub contract", "sub")
    __rsub__ = _operator("fsub contract", "sub", is_reflected=True)
    __truediv__ = _operator("fdiv", "sdiv", "udiv")
    __rtruediv__ = _operator("fdiv", "sdiv", "udiv", is_reflected=True)
    __mod__ = _operator("frem", "srem", "urem")
    __and__, __or__, __xor__ = (_operator("", name) for name in ("and", "or", "xor"))
    __lshift__, __rshift__ = _operator("", "shl"), _operator("", "ashr", "lshr")
    __lt__ = _operator("fcmp olt", "icmp slt", "icmp ult")
    __le__ = _operator("fcmp ole", "icmp sle", "icmp ule")
    __gt__ = _operator("fcmp ogt", "icmp sgt", "icmp ugt")
    __ge__ = _operator("fcmp oge", "icmp sge", "icmp uge")
    equals, differs = _operator("fcmp oeq", "icmp eq"), _operator("fcmp une", "icmp ne")

    def __str__(self) -> str:
        return f"{type_name(self.dtype, self.size)} {self.name}"

    def __neg__(self) -> "Vector":
        if self.dtype.kind != "f":
            return 0 - self
        return self.code.vector(f"fneg {self}", self.dtype, self.size)

    def __invert__(self) -> "Vector":
        return self ^ ~np.zeros((), self.dtype)

    def paired(self, other: Any) -> tuple["Vector", "Vector"]:
        """Return this and a number or another vector, at the same length."""
        if not isinstance(other, Vector):
            return self, self.code.constant(np.asarray(other, self.dtype), self.size)
        size = max(self.size, other.size)
        return self.spread(size), other.spread(size)

    def spread(self, size: int) -> "Vector":
        """Repeat a scalar. A vector must have this length already."""
        return self if size == self.size else self.picked([0] * size)

    def where(self, if_true: "Vector", if_false: Any) -> "Vector":
        """Select by these booleans."""
        a, b = if_true.spread(max(self.size, if_true.size)).paired(if_false)
        # Or LLVM would make branches of some, which random data would keep mispredicting.
        return self.code.vector(f"select {self}, {a}, {b}, !unpredictable !{{}}", a.dtype, a.size)

    def maximum(self, other: Any) -> "Vector":
        name = {"f": "maximum", "i": "smax"}.get(self.dtype.kind, "umax")
        return self.code.intrinsic(name, *self.paired(other))

    def minimum(self, other: Any) -> "Vector":
        name = {"f": "minimum", "i": "smin"}.get(self.dtype.kind, "umin")
        return self.code.intrinsic(name, *self.paired(other))

    def viewed(self, dtype: Any) -> "Vector":
        """Read the same bits as another type, in which there may be more or fewer entries."""
        dtype = np.dtype(dtype)
        return self._cast("bitcast", dtype, self.size * self.dtype.itemsize // dtype.itemsize)

    def converted(self, dtype: Any) -> "Vector":
        """Convert as C does, so that a float beyond an integer's range is undefined."""
        old, new = self.dtype, np.dtype(dtype)
        if new == BOOL:
            return self if old == BOOL else self.differs(0)
        sign = "s" if "i" in (old.kind, new.kind) else "u"
        grows = old == BOOL or new.itemsize > old.itemsize
        if "f" not in (old.kind, new.kind):
            how = ("sext" if old.kind == "i" else "zext") if grows else "trunc"
        elif old.kind == new.kind:
            how = "fpext" if grows else "fptrunc"
        else:
            how = f"{sign}itofp" if new.kind == "f" else f"fpto{sign}i"
        return self._cast(how, new, self.size)

    def _cast(self, how: str, dtype: np.dtype, size: int) -> "Vector":
        wanted = type_name(dtype, size)
        if wanted == type_name(self.dtype, self.size):
            return Vector(self.code, self.name, dtype, size)
        return self.code.vector(f"{how} {self} to {wanted}", dtype, size)

    def hidden(self) -> "Vector":
        """Return the same whole number, of which LLVM then knows nothing."""
        nothing = f'asm "", "=r,0"({self}) nounwind willreturn memory(none)'
        return self.code.vector(f"call {type_name(self.dtype)} {nothing}", self.dtype, 1)

    def entry(self, place: "Index") -> "Vector":
        if self.size == 1:
            return self
        return self.code.vector(f"extractelement {self}, {self.code.index(place)}", self.dtype, 1)

    def with_entry(self, place: "Index", entry: "Vector") -> "Vector":
        if self.size == 1:
            return entry
        if isinstance(place, Vector):  # LLVM would write it to memory, and wait to read all back
            places = self.code.constant(np.arange(self.size, dtype=np.int32))
            return places.equals(place.converted(np.int32)).where(entry, self)
        text = f"insertelement {self}, {entry}, {self.code.index(place)}"
        return self.code.vector(text, self.dtype, self.size)

    def picked(self, places: Any, beyond: "Vector | None" = None) -> "Vector":
        """Take the entries at fixed places. `beyond`, as long as this, holds those past the end."""
        places = np.ravel(places).tolist()
        if places == list(range(self.size)):
            return self
        if self.size == 1 and beyond is not None:
            return joined([self, beyond]).picked(places)
        if len(places) == 1:
            source = self if beyond is None or places[0] < self.size else beyond
            return source.entry(places[0] % self.size)
        source = self if self.size > 1 else self.code.blank(self.dtype, 2).with_entry(0, self)
        second = self.code.blank(self.dtype, source.size) if beyond is None else beyond
        mask = f"<{len(places)} x i32> <i32 {', i32 '.join(map(str, places))}>"
        text = f"shufflevector {source}, {second}, {mask}"
        return self.code.vector(text, self.dtype, len(places))


Index = int | Vector  # known now, or an int64 scalar


def joined(parts: Sequence[Vector]) -> Vector:
    """Put vectors end to end."""
    if len(parts) == 1:
        return parts[0]
    if all(part.size == 1 for part in parts):
        whole = parts[0].code.blank(parts[0].dtype, len(parts))
        for place, part in enumerate(parts):
            whole = whole.with_entry(place, part)
        return whole
    halves = joined(parts[: len(parts) // 2]), joined(parts[len(parts) // 2 :])
    size = max(half.size for half in halves)
    first, second = (half.picked(np.arange(size) % half.size) for half in halves)
    return first.picked([*range(halves[0].size), *range(size, size + halves[1].size)], second)


class Routine:
    """A function in the making. It takes a table of pointers, and returns nothing."""

    def __init__(self) -> None:
        self._declarations: dict[str, None] = {}
        self._entry: list[str] = []
        self._lines: list[str] = []
        self._numbers = itertools.count()

    def text(self, name: str) -> str:
        # On a stack that is not aligned, spilled vectors cross lines and pages, which is slow.
        header = f"define void @{name}(ptr %pointers) nounwind alignstack(64) {{\nentry:"
        return "\n".join([*self._declarations, header, *self._entry, *self._lines, "ret void\n}"])

    def vector(self, instruction: str, dtype: np.dtype, size: int) -> Vector:
        """Add an instruction, and return its result."""
        return Vector(self, self._result(instruction, self._lines), dtype, size)

    def constant(self, values: Any, size: int | None = None) -> Vector:
        """Return an array's entries as a vector, or one entry `size` times."""
        values = np.ravel(values)
        dtype, size = values.dtype, size or len(values)
        if dtype.kind == "f":  # LLVM writes every float as the bits of a double
            words = [f"0x{each:016X}" for each in values.astype(np.float64).view(np.uint64)]
        else:
            words = [str(each).lower() for each in values.tolist()]
        entries = ", ".join(f"{type_name(dtype)} {word}" for word in words)
        name = words[0] if size == 1 else f"<{entries}>" if words[1:] else f"splat ({entries})"
        return Vector(self, name, dtype, size)

    def blank(self, dtype: np.dtype, size: int) -> Vector:
        return Vector(self, "poison", dtype, size)

    def index(self, index: Index) -> Vector:
        return index if isinstance(index, Vector) else Vector(self, str(index), INDEX, 1)

    def call(self, name: str, result: tuple[np.dtype, int] | None, *arguments: Any) -> Any:
        """Call a function on vectors, or on values written out after their types."""
        returned = "void" if result is None else type_name(*result)
        types = ", ".join(_type_of(each) for each in arguments)
        attributes = "" if name.startswith("llvm.") else " nounwind willreturn memory(none)"
        self._declarations[f"declare {returned} @{name}({types}){attributes}"] = None
        instruction = f"call {returned} @{name}({', '.join(map(str, arguments))})"
        return (
            self._lines.append(instruction) if result is None else self.vector(instruction, *result)
        )

    def intrinsic(self, name: str, first: Vector, *others: Any) -> Vector:
        """Call a function that LLVM has for every type, and that returns its first operand's."""
        size = 1 if name.startswith("vector.reduce") else first.size
        name = f"llvm.{name}.{_overload(first.dtype, first.size)}"
        return self.call(name, (first.dtype, size), first, *others)

    def argument(self, position: int) -> str:
        """Return a pointer from the table."""
        place = self._result(f"getelementptr ptr, ptr %pointers, i64 {position}", self._entry)
        return self._result(f"load ptr, ptr {place}", self._entry)

    def on_stack(self, dtype: np.dtype, size: int) -> str:
        """Reserve memory, which LLVM replaces by registers if every index into it is fixed."""
        return self._result(f"alloca [{size} x {type_name(_stored(dtype))}], align 16", self._entry)

    def advanced(self, pointer: str, dtype: np.dtype, entries: Index) -> str:
        if isinstance(entries, int) and not entries:
            return pointer
        step = f"{type_name(_stored(dtype))}, ptr {pointer}, {self.index(entries)}"
        return self._result(f"getelementptr inbounds {step}", self._lines)

    def load(self, pointer: str, dtype: np.dtype, size: int = 1) -> Vector:
        text = f"load {type_name(_stored(dtype), size)}, ptr {pointer}, align {dtype.itemsize}"
        return self.vector(text, _stored(dtype), size).converted(dtype)

    def gather(self, pointer: str, dtype: np.dtype, places: Vector) -> Vector:
        """Load an entry from each of some places, which are below 2^31."""
        stored, size = _stored(dtype), places.size
        step = f"getelementptr inbounds {type_name(stored)}, ptr {pointer}, {places}"
        pointers = f"<{size} x ptr> {self._result(step, self._lines)}"
        everywhere, nothing = self.constant(True, size), self.blank(stored, size)
        name = f"llvm.masked.gather.{_overload(stored, size)}.v{size}p0"
        arguments = pointers, f"i32 {stored.itemsize}", everywhere, nothing
        return self.call(name, (stored, size), *arguments).converted(dtype)

    def store(self, pointer: str, value: Vector) -> None:
        value = value.converted(_stored(value.dtype))
        self._lines.append(f"store {value}, ptr {pointer}, align {value.dtype.itemsize}")

    @contextmanager
    def loop_while(self, goes_on: Callable[[], Vector]) -> Iterator[None]:
        """Repeat what is written in this context."""
        test, body, end = self._labels(3)
        self._lines += [f"br label %{test}", f"{test}:"]
        self._lines.extend([f"br {goes_on()}, label %{body}, label %{end}", f"{body}:"])
        yield
        self._lines += [f"br label %{test}", f"{end}:"]

    @contextmanager
    def loop(self, start: Index, stop: Index, step: int = 1) -> Iterator[Index]:
        """Repeat what is written in this context, for each index of a range."""
        if isinstance(start, int) and isinstance(stop, int) and len(range(start, stop, step)) == 1:
            yield start
            return
        counter = self.on_stack(INDEX, 1)
        self.store(counter, self.index(start))
        with self.loop_while(lambda: self.load(counter, INDEX) < stop):
            index = self.load(counter, INDEX)
            yield index
            self.store(counter, index + step)

    def cases(self, index: Vector, count: int) -> Iterator[int]:
        """Yield each number below `count`. What is then written runs if the index is that one."""
        *labels, end = self._labels(count + 1)
        kind = type_name(index.dtype)
        table = " ".join(f"{kind} {k}, label %{label}" for k, label in enumerate(labels[:-1]))
        self._lines.append(f"switch {index}, label %{labels[-1]} [{table}]")
        for number, label in enumerate(labels):
            self._lines.append(f"{label}:")
            yield number
            self._lines.append(f"br label %{end}")
        self._lines.append(f"{end}:")

    def _result(self, instruction: str, lines: list[str]) -> str:
        name = f"%v{next(self._numbers)}"
        lines.append(f"{name} = {instruction}")
        return name

    def _labels(self, count: int) -> list[str]:
        return [f"b{next(self._numbers)}" for _ in range(count)]


def _stored(dtype: np.dtype) -> np.dtype:
    return BYTE if dtype == BOOL else dtype


def _type_of(value: Any) -> str:
    return (
        type_name(value.dtype, value.size)
        if isinstance(value, Vector)
        else value.rpartition(" ")[0]
    )
