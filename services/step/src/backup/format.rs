//! The backup file: a line that names the format, and then blocks of records.
//!
//! A block is its length, a zstd frame and a hash of the file so far. So each block is known to be
//! sound before it is used, and none can be left out or moved. The last record says that it is.

use bytes::{Buf, BytesMut};
use futures::TryStreamExt;
use futures::stream::BoxStream;
use threadle_proto::MAX_MESSAGE_BYTES;
use threadle_record::canonical::Blob;
use threadle_record::{Millis, canonical};

use crate::StoreError;
use crate::store::{PAGE_BYTES, Result, blocking};

/// How a backup file of any format starts.
pub const NAME: &str = "threadle backup ";
const HEADER: &[u8] = b"threadle backup 1\n";
/// A page of a scan, which one record of the largest size can end, and room for their labels.
const MAX_BLOCK_BYTES: usize = MAX_MESSAGE_BYTES + 32 * PAGE_BYTES;

canonical! {
    pub enum Record {
        /// It comes after those that it links to.
        Object(Blob) = 0,
        Ref(SavedRef) = 1,
        /// The next in a log of the last ref.
        Entry(Entry) = 2,
        End = 3,
    }
}

canonical! {
    pub struct SavedRef {
        pub name: String,
        pub value: Blob,
        pub labels: Vec<String>,
        pub was_held: bool,
        pub queue: String,
        pub due_at: Millis,
    }
}

canonical! {
    pub struct Entry {
        /// It is in the inbox, and no event.
        pub is_mail: bool,
        pub value: Blob,
    }
}

/// Holds the hash of the file so far, without its hashes.
#[derive(Default)]
pub struct Writer(Box<blake3::Hasher>);

impl Writer {
    pub fn block(&mut self, records: &Vec<Record>) -> Result<Vec<u8>> {
        let frame = zstd::bulk::compress(&canonical::encode(records), 1)?;
        let header = if self.0.count() == 0 { HEADER } else { &[] };
        let mut block = [header, &(frame.len() as u32).to_be_bytes(), &frame].concat();
        let hash = self.0.update(&block).finalize();
        block.extend_from_slice(hash.as_bytes());
        Ok(block)
    }
}

pub type Chunks<'a> = BoxStream<'a, Result<Vec<u8>>>;

pub struct Reader<'a> {
    chunks: Chunks<'a>,
    buffer: BytesMut,
    hasher: Box<blake3::Hasher>,
}

pub fn fault(cause: impl ToString) -> StoreError {
    StoreError::BadBackup(cause.to_string())
}

impl<'a> Reader<'a> {
    pub async fn open(chunks: Chunks<'a>) -> Result<Self> {
        let mut reader = Self { chunks, buffer: BytesMut::new(), hasher: Box::default() };
        reader.has(HEADER.len()).await?;
        if !reader.buffer.starts_with(NAME.as_bytes()) {
            return Err(fault("`threadle store backup` did not write it"));
        }
        if reader.take(HEADER.len()).await? != HEADER {
            return Err(fault("it has a format that this version does not know; upgrade Threadle"));
        }
        Ok(reader)
    }

    pub async fn block(&mut self) -> Result<Vec<Record>> {
        let length = self.take(4).await?.get_u32() as usize;
        if length > MAX_BLOCK_BYTES {
            return Err(fault("a block has an impossible length"));
        }
        let frame = self.take(length).await?;
        if self.hasher.finalize() != self.take_unhashed(blake3::OUT_LEN).await?[..] {
            return Err(fault("a block does not match its hash"));
        }
        blocking(move || {
            let size = zstd::zstd_safe::get_frame_content_size(&frame).ok().flatten();
            let size = size.filter(|&size| size <= MAX_BLOCK_BYTES as u64);
            let size = size.ok_or_else(|| fault("a block has an impossible size"))?;
            let records = zstd::bulk::decompress(&frame, size as usize).map_err(fault)?;
            canonical::decode(&records).map_err(fault)
        })
        .await
    }

    pub async fn finish(mut self) -> Result<()> {
        if self.has(1).await? { Err(fault("it goes on after its end")) } else { Ok(()) }
    }

    async fn take(&mut self, length: usize) -> Result<BytesMut> {
        let bytes = self.take_unhashed(length).await?;
        self.hasher.update(&bytes);
        Ok(bytes)
    }

    async fn take_unhashed(&mut self, length: usize) -> Result<BytesMut> {
        if !self.has(length).await? {
            return Err(fault("it is cut short"));
        }
        Ok(self.buffer.split_to(length))
    }

    /// Reads until this many bytes are in the buffer, or the file ends.
    async fn has(&mut self, length: usize) -> Result<bool> {
        while self.buffer.len() < length {
            let Some(chunk) = self.chunks.try_next().await? else { return Ok(false) };
            self.buffer.extend_from_slice(&chunk);
        }
        Ok(true)
    }
}
