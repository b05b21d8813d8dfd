//! One cache line of a bit row, which is one or two vector registers.

use rkyv::rancor::Fallible;
use rkyv::ser::{Allocator, Writer};
use rkyv::vec::{ArchivedVec, VecResolver};
use rkyv::with::{ArchiveWith, SerializeWith};
use rkyv::{Archive, Place, Serialize};

pub(super) const BLOCK_WORDS: usize = 8;
pub(super) const BLOCK_BITS: usize = BLOCK_WORDS * 64;

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable, Archive, Serialize)]
#[repr(C, align(64))]
#[rkyv(attr(repr(align(64))))]
pub(super) struct Block(pub [u64; BLOCK_WORDS]);

/// Writes the padding before a list of blocks. rkyv's own panics beyond 32 bytes.
pub(super) struct CacheAligned;

impl ArchiveWith<Vec<Block>> for CacheAligned {
    type Archived = ArchivedVec<ArchivedBlock>;
    type Resolver = VecResolver;

    fn resolve_with(blocks: &Vec<Block>, resolver: VecResolver, out: Place<Self::Archived>) {
        blocks.resolve(resolver, out);
    }
}

impl<S: Fallible + Allocator + Writer + ?Sized> SerializeWith<Vec<Block>, S> for CacheAligned {
    fn serialize_with(blocks: &Vec<Block>, serializer: &mut S) -> Result<VecResolver, S::Error> {
        const ALIGNMENT: usize = align_of::<ArchivedBlock>();
        serializer.write(&[0; ALIGNMENT][..serializer.pos().wrapping_neg() % ALIGNMENT])?;
        blocks.serialize(serializer)
    }
}
