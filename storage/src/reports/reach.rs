//! Counts distinct users in a way that can be added up: exactly while they are few, and then by HyperLogLog.
//!
//! It is our own so that a query can merge millions of stored counts straight from their bytes.

use smallvec::SmallVec;

const INDEX_BITS: u32 = 12;
/// This gives a standard error of 1.6%.
const REGISTERS: usize = 1 << INDEX_BITS;
const MAX_RANK: usize = (u32::BITS - INDEX_BITS + 1) as usize;
/// So a stored list is always shorter than the registers, which tells the two apart.
const MAX_LISTED: usize = REGISTERS / size_of::<Hash>() - 1;

type Hash = [u8; 4];
type Registers = [u8; REGISTERS];

#[derive(Clone, Debug)]
pub(super) enum Reach {
    /// In any order, and perhaps with repeats.
    Listed(SmallVec<[Hash; 4]>),
    Sketched(Box<Registers>),
}

impl Default for Reach {
    fn default() -> Reach {
        Reach::Listed(SmallVec::new())
    }
}

#[inline]
fn sketch(registers: &mut Registers, hashes: &[Hash]) {
    for hash in hashes.iter().copied().map(u32::from_le_bytes) {
        let rank = (hash >> INDEX_BITS).leading_zeros() - INDEX_BITS + 1;
        let register = &mut registers[hash as usize % REGISTERS];
        *register = (*register).max(rank as u8);
    }
}

impl Reach {
    /// Takes what [`Reach::as_bytes`] gave, or the first four bytes of a user's key.
    #[inline]
    pub(super) fn add(&mut self, bytes: &[u8]) {
        match self {
            _ if bytes.len() == REGISTERS => {
                self.registers().iter_mut().zip(bytes).for_each(|(ours, &theirs)| *ours = theirs.max(*ours));
            }
            Reach::Sketched(registers) => sketch(registers, bytes.as_chunks().0),
            Reach::Listed(hashes) => {
                hashes.extend_from_slice(bytes.as_chunks().0);
                if hashes.len() > MAX_LISTED * 3 / 2 {
                    self.settle();
                }
            }
        }
    }

    fn registers(&mut self) -> &mut Registers {
        if let Reach::Listed(hashes) = self {
            let mut registers = Box::new([0; REGISTERS]);
            sketch(&mut registers, hashes);
            *self = Reach::Sketched(registers);
        }
        let Reach::Sketched(registers) = self else { unreachable!("it has just been sketched") };
        registers
    }

    /// Drops repeats, or changes to a sketch if too many are left.
    fn settle(&mut self) {
        let Reach::Listed(hashes) = self else { return };
        // Users in different registers are different. Seeing that is much quicker than sorting.
        let are_many = |hashes: &[Hash]| {
            let mut registers = [0; REGISTERS];
            sketch(&mut registers, hashes);
            registers.iter().filter(|&&rank| rank > 0).count() > MAX_LISTED
        };
        if hashes.len() <= MAX_LISTED || !are_many(hashes) {
            hashes.sort_unstable_by_key(|&hash| u32::from_le_bytes(hash));
            hashes.dedup();
        }
        if hashes.len() > MAX_LISTED {
            self.registers();
        }
    }

    pub(super) fn as_bytes(&mut self) -> &[u8] {
        self.settle();
        match self {
            Reach::Listed(hashes) => hashes.as_flattened(),
            Reach::Sketched(registers) => &registers[..],
        }
    }

    /// By Ertl's improved estimator, which needs no table of biases. Its term for full registers matters only near
    /// four billion users, and is left out.
    pub(super) fn count(&mut self) -> u64 {
        let bytes = self.as_bytes();
        if bytes.len() < REGISTERS {
            return (bytes.len() / size_of::<Hash>()) as u64;
        }
        let mut ranks = [0_u16; MAX_RANK + 1];
        bytes.iter().for_each(|&rank| ranks[usize::from(rank).min(MAX_RANK)] += 1);
        let (all, empty) = (REGISTERS as f64, f64::from(ranks[0]) / REGISTERS as f64);
        let of_empty = empty + (1..10).map(|k| empty.powi(1 << k) * f64::from(1 << (k - 1))).sum::<f64>();
        let of_others = ranks[1..].iter().rev().fold(0.0, |sum, &count| (sum + f64::from(count)) / 2.0);
        ((all * all / (2.0 * 2_f64.ln()) / (all * of_empty + of_others)).round() as u64).max(MAX_LISTED as u64 + 1)
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn few_users_are_counted_exactly_and_many_closely_however_they_are_split_and_repeated() {
        let mut rng = StdRng::seed_from_u64(1);
        for users in [0, 1, 1000, MAX_LISTED, 1100, 3000, 20_000, 300_000] {
            let (mut parts, mut whole) = (vec![Reach::default(); 7], Reach::default());
            for _ in 0..users {
                let hash = rng.random::<Hash>();
                (0..3).for_each(|_| parts[rng.random_range(0..49_usize).isqrt()].add(&hash));
            }
            parts.iter_mut().for_each(|part| whole.add(part.as_bytes()));
            let tolerance = if users <= MAX_LISTED { 0 } else { users / 25 };
            assert!(whole.count().abs_diff(users as u64) <= tolerance as u64, "{} for {users}", whole.count());
        }
    }
}
