"""Reverse-mode automatic differentiation, which gives any formula a delta-method error."""

import heapq
from collections.abc import Callable
from itertools import accumulate, count

import numpy as np

from ..arrays import Floats, Ints, Mask, RowIndex

type Pullback = Callable[[Floats], Floats]
"""Maps the (outputs, result entries) Jacobian to the (outputs, operand entries) Jacobian."""


class DifferentiableArray:
    """A vector that can be differentiated with respect to the totals of one aggregate.

    The derivatives are the coefficients of a row's influence function. Each operation records its
    operands, and `gradient` runs the backward pass on demand. An array that depends on no variable
    records nothing.
    """

    __slots__ = ("_depth", "_gradient", "_operands", "value")

    def __init__(self, value: Floats, gradient: Floats | None = None) -> None:
        self.value, self._gradient, self._depth = value, gradient, 0
        self._operands: list[tuple[DifferentiableArray, Pullback]] = []

    @staticmethod
    def from_variables(values: Floats) -> DifferentiableArray:
        """Return `values` as the variables of differentiation."""
        return DifferentiableArray(values, _IDENTITY)

    @staticmethod
    def _from_operation(
        value: Floats, *operands: tuple[DifferentiableArray, Pullback]
    ) -> DifferentiableArray:
        array = DifferentiableArray(value)
        for operand in operands:
            if operand[0].has_gradient:
                array._operands.append(operand)
                array._depth = max(array._depth, operand[0]._depth + 1)
        return array

    @property
    def has_gradient(self) -> bool:
        return bool(self._operands) or self._gradient is not None

    @property
    def gradient(self) -> Floats:
        """The Jacobian, of shape (entries, variables)."""
        pending: dict[DifferentiableArray, Floats] = {self: np.eye(len(self))}
        heap, counter, terms = [(0, 0, self)], count(1), []
        while heap:
            array = heapq.heappop(heap)[2]
            cotangent = pending.pop(array)
            if array._gradient is not None:
                terms.append(
                    cotangent if array._gradient is _IDENTITY else cotangent @ array._gradient
                )
            for operand, pullback in array._operands:
                if operand in pending:
                    pending[operand] = pending[operand] + pullback(cotangent)
                else:
                    pending[operand] = pullback(cotangent)
                    heapq.heappush(heap, (-operand._depth, next(counter), operand))
        return sum(terms[1:], terms[0])

    def __len__(self) -> int:
        return len(self.value)

    def __getitem__(self, index: RowIndex | Mask | list[int]) -> DifferentiableArray:
        def pullback(cotangent: Floats) -> Floats:
            scattered = np.zeros((len(cotangent), len(self)))
            if isinstance(index, slice) or np.asarray(index).dtype == bool:
                scattered[:, index] = cotangent
            else:  # an entry may be indexed twice
                np.add.at(scattered.T, index, cotangent.T)
            return scattered

        return DifferentiableArray._from_operation(self.value[index], (self, pullback))

    def _unbroadcast(self, cotangent: Floats) -> Floats:
        """Sum `cotangent` over the entries to which a single value was broadcast."""
        return (
            cotangent if cotangent.shape[1] == len(self) else cotangent.sum(axis=1, keepdims=True)
        )

    def __add__(self, other: DifferentiableArray | Floats | float) -> DifferentiableArray:
        if isinstance(other, DifferentiableArray):
            operands = (self, self._unbroadcast), (other, other._unbroadcast)
            return DifferentiableArray._from_operation(self.value + other.value, *operands)
        return DifferentiableArray._from_operation(self.value + other, (self, self._unbroadcast))

    def __sub__(self, other: DifferentiableArray | Floats | float) -> DifferentiableArray:
        if isinstance(other, DifferentiableArray):
            operands = (
                (self, self._unbroadcast),
                (other, lambda cotangent: -other._unbroadcast(cotangent)),
            )
            return DifferentiableArray._from_operation(self.value - other.value, *operands)
        return DifferentiableArray._from_operation(self.value - other, (self, self._unbroadcast))

    def __mul__(self, other: DifferentiableArray | Floats | float) -> DifferentiableArray:
        factor = other.value if isinstance(other, DifferentiableArray) else other
        operands = [(self, lambda cotangent: self._unbroadcast(cotangent * factor))]
        if isinstance(other, DifferentiableArray):
            operands.append((other, lambda cotangent: other._unbroadcast(cotangent * self.value)))
        return DifferentiableArray._from_operation(self.value * factor, *operands)

    def with_value(self, value: Floats) -> DifferentiableArray:
        """Return an array that has `value` and the derivatives of this one."""
        return DifferentiableArray._from_operation(value, (self, self._unbroadcast))

    def divide(self, denominator: DifferentiableArray) -> DifferentiableArray:
        """Divide elementwise. A zero divisor gives zero."""
        divisor = denominator.value
        if not divisor.all():
            divisor = np.where(divisor != 0, divisor, np.inf)
        ratio = self.value / divisor
        return DifferentiableArray._from_operation(
            ratio,
            (self, lambda cotangent: self._unbroadcast(cotangent / divisor)),
            (
                denominator,
                lambda cotangent: denominator._unbroadcast(cotangent * (-ratio / divisor)),
            ),
        )

    def cumsum(self) -> DifferentiableArray:
        return DifferentiableArray._from_operation(
            self.value.cumsum(),
            (self, lambda cotangent: cotangent[:, ::-1].cumsum(axis=1)[:, ::-1]),
        )

    def combine(self, weights: Floats) -> DifferentiableArray:
        """Return the linear combinations of the entries, one for each row of `weights`."""
        matrix = weights[None] if weights.ndim == 1 else weights
        return DifferentiableArray._from_operation(
            matrix @ self.value, (self, lambda cotangent: cotangent @ matrix)
        )

    def sum_entries(self) -> DifferentiableArray:
        return DifferentiableArray._from_operation(
            self.value.sum(keepdims=True),
            (self, lambda cotangent: cotangent.repeat(len(self), axis=1)),
        )

    def sum_by_group(self, group_indices: Ints, group_count: int) -> DifferentiableArray:
        """Sum the entries by `group_indices`, omitting indices of `group_count` and above."""
        return self.combine((group_indices == np.arange(group_count)[:, None]).astype(float))

    @staticmethod
    def concat(*arrays: DifferentiableArray) -> DifferentiableArray:
        def make_pullback(stop: int, length: int) -> Pullback:
            return lambda cotangent: cotangent[:, stop - length : stop]

        stops = accumulate(map(len, arrays))
        operands = (
            (array, make_pullback(stop, len(array)))
            for array, stop in zip(arrays, stops, strict=True)
        )
        return DifferentiableArray._from_operation(
            np.concatenate([array.value for array in arrays]), *operands
        )


_IDENTITY: Floats = np.empty(0)
"""A sentinel for the identity matrix."""
