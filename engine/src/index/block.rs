//! One cache line of a bit row, which is one or two vector registers.

use rkyv::bytecheck::CheckBytes;
use rkyv::rancor::Fallible;
use rkyv::ser::{Allocator, Writer};
use rkyv::vec::{ArchivedVec, VecResolver};
use rkyv::with::{ArchiveWith, SerializeWith};
use rkyv::{Archive, Place, Portable, Serialize};

const BLOCK_BYTES: usize = 64;
pub(super) const BLOCK_BITS: usize = BLOCK_BYTES * 8;

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable, Archive, Serialize, Portable, CheckBytes)]
#[bytecheck(crate = rkyv::bytecheck)]
#[repr(C, align(64))]
#[rkyv(as = Self)]
pub(super) struct Block(pub [u8; BLOCK_BYTES]);

impl Block {
    pub(super) const EMPTY: Block = Block([0; BLOCK_BYTES]);

    #[inline(always)]
    pub(super) fn and(&self, other: &Block) -> Block {
        self.with(other, |a, b| a & b)
    }

    #[inline(always)]
    pub(super) fn or(&self, other: &Block) -> Block {
        self.with(other, |a, b| a | b)
    }

    #[inline(always)]
    pub(super) fn not(&self) -> Block {
        self.with(self, |a, _| !a)
    }

    /// A plain loop, which is sure to be inlined and so compiled for its caller's instruction set.
    #[inline(always)]
    fn with(&self, other: &Block, operation: impl Fn(u64, u64) -> u64) -> Block {
        let mut words: [u64; BLOCK_BYTES / 8] = bytemuck::cast(self.0);
        for (word, &other) in words.iter_mut().zip(bytemuck::cast_ref::<_, [u64; BLOCK_BYTES / 8]>(other)) {
            *word = operation(*word, other);
        }
        Block(bytemuck::cast(words))
    }

    #[inline(always)]
    pub(super) fn words(&self) -> impl Iterator<Item = u64> {
        bytemuck::cast_ref::<_, [u64; BLOCK_BYTES / 8]>(self).iter().map(|&word| u64::from_le(word))
    }
}

/// Writes the padding before a list of blocks. rkyv's own panics beyond 32 bytes.
pub(super) struct CacheAligned;

impl ArchiveWith<Vec<Block>> for CacheAligned {
    type Archived = ArchivedVec<Block>;
    type Resolver = VecResolver;

    fn resolve_with(blocks: &Vec<Block>, resolver: VecResolver, out: Place<Self::Archived>) {
        blocks.resolve(resolver, out);
    }
}

impl<S: Fallible + Allocator + Writer + ?Sized> SerializeWith<Vec<Block>, S> for CacheAligned {
    fn serialize_with(blocks: &Vec<Block>, serializer: &mut S) -> Result<VecResolver, S::Error> {
        const ALIGNMENT: usize = align_of::<Block>();
        serializer.write(&[0; ALIGNMENT][..serializer.pos().wrapping_neg() % ALIGNMENT])?;
        blocks.serialize(serializer)
    }
}
