//! Sums of products of the launch's shape, the arguments, and values that are not understood.

use super::integer::Ring;
use std::collections::BTreeMap;

/// `threadIdx`, `blockIdx`, `blockDim` and `gridDim`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Part {
    Thread,
    Block,
    BlockSize,
    GridSize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Atom {
    /// Along an axis, from 0 for x.
    Shape(Part, usize),
    /// A kernel's argument that is one number.
    Argument(usize),
    /// The result of an instruction that is no polynomial.
    Result(usize),
    /// An instruction's operand that may hold another value each time that it is read.
    Operand(usize, usize),
}

impl Atom {
    pub fn of_register(name: &str) -> Option<Self> {
        let (register, axis) = name.split_once('.')?;
        let part = match register {
            "%tid" => Part::Thread,
            "%ctaid" => Part::Block,
            "%ntid" => Part::BlockSize,
            "%nctaid" => Part::GridSize,
            _ => return None,
        };
        Some(Self::Shape(part, ["x", "y", "z"].iter().position(|own| *own == axis)?))
    }
}

/// Each product of atoms, in their order, with its factor. No factor is 0.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Polynomial(BTreeMap<Vec<Atom>, i64>);

/// Larger ones are no index, and multiplying them has no end.
const MOST_TERMS: usize = 32;
const MOST_FACTORS: usize = 6;

impl From<Atom> for Polynomial {
    fn from(atom: Atom) -> Self {
        Self([(vec![atom], 1)].into())
    }
}

impl Polynomial {
    /// `blockIdx * blockDim + threadIdx`.
    pub fn global_index(axis: usize) -> Self {
        Self::block_start(axis).plus(&Self::shape(Part::Thread, axis))
    }

    pub fn block_start(axis: usize) -> Self {
        Self::shape(Part::Block, axis).times(&Self::shape(Part::BlockSize, axis))
    }

    pub fn shape(part: Part, axis: usize) -> Self {
        Atom::Shape(part, axis).into()
    }

    pub fn products(&self) -> impl Iterator<Item = &[Atom]> {
        self.0.keys().map(Vec::as_slice)
    }

    pub fn is_manageable(&self) -> bool {
        self.0.len() <= MOST_TERMS && self.products().all(|product| product.len() <= MOST_FACTORS)
    }

    /// What varies, and the number that is added to it.
    pub fn split_constant(mut self) -> (Self, i64) {
        let constant = self.0.remove(&Vec::new()).unwrap_or(0);
        (self, constant)
    }

    pub fn substituted(&self, atom: Atom, replacement: &Self) -> Self {
        let mut sum = Self::default();
        for (product, &factor) in &self.0 {
            let values =
                product.iter().map(|&own| if own == atom { replacement.clone() } else { own.into() });
            sum = sum.plus(&values.fold(Self::constant(factor), |term, value| term.times(&value)));
        }
        sum
    }

    fn of_terms(terms: impl Iterator<Item = (Vec<Atom>, i64)>) -> Self {
        let mut sum: BTreeMap<Vec<Atom>, i64> = BTreeMap::new();
        for (product, factor) in terms {
            let total = sum.entry(product).or_default();
            *total = total.wrapping_add(factor);
        }
        sum.retain(|_, factor| *factor != 0);
        Self(sum)
    }
}

impl Ring for Polynomial {
    fn constant(number: i64) -> Self {
        Self::of_terms([(Vec::new(), number)].into_iter())
    }

    fn as_constant(&self) -> Option<i64> {
        self.products().all(<[Atom]>::is_empty).then(|| self.0.values().sum())
    }

    fn plus(&self, other: &Self) -> Self {
        Self::of_terms(self.0.clone().into_iter().chain(other.0.clone()))
    }

    fn times(&self, other: &Self) -> Self {
        let pairs = self.0.iter().flat_map(|left| other.0.iter().map(move |right| (left, right)));
        Self::of_terms(pairs.map(|((left, left_factor), (right, right_factor))| {
            let mut product = [&left[..], right].concat();
            product.sort();
            (product, left_factor.wrapping_mul(*right_factor))
        }))
    }
}
