//! Who is alive. An owner holds a lock on a file of its name, which the kernel frees if it dies.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use threadle_service::auth::create_private_folder;

use crate::StoreError;
use crate::store::Result;

/// A dead owner's file is kept this long, in case it was only its step service that died.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(24 * 3600);

pub struct Owners {
    folder: PathBuf,
    /// An owner that reconnects before we notice that it left shares its own lock.
    attending: Arc<Mutex<HashMap<String, Weak<Lock>>>>,
}

pub struct Lock {
    _file: File,
    owner: String,
    path: PathBuf,
    attending: Arc<Mutex<HashMap<String, Weak<Lock>>>>,
}

impl Owners {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, attending: Arc::default() }
    }

    pub fn attend(&self, owner: &str) -> Result<Arc<Lock>> {
        if !is_name(owner) {
            return Err(StoreError::Invalid(
                "an owner is named by up to 64 letters and digits".into(),
            ));
        }
        create_private_folder(&self.folder)?;
        self.forget_the_long_dead()?;
        let mut attending = self.attending.lock();
        if let Some(lock) = attending.get(owner).and_then(Weak::upgrade) {
            return Ok(lock);
        }
        let path = self.folder.join(owner);
        if attending.contains_key(owner) {
            // Its former lock is being dropped, and cannot be until we return.
            fs::remove_file(&path)?;
        }
        let file = File::create(&path)?;
        file.lock()?;
        let lock = Arc::new(Lock {
            _file: file,
            owner: owner.to_owned(),
            path,
            attending: Arc::clone(&self.attending),
        });
        attending.insert(owner.to_owned(), Arc::downgrade(&lock));
        Ok(lock)
    }

    /// When in doubt it is: taking a live owner's work away repeats that work.
    pub fn is_alive(&self, owner: &str) -> bool {
        if self.attending.lock().contains_key(owner) {
            return true;
        }
        is_name(owner)
            && match File::open(self.folder.join(owner)) {
                // Shared, so that two who look at once do not take each other for the owner.
                Ok(file) => file.try_lock_shared().is_err(),
                Err(error) => error.kind() != ErrorKind::NotFound,
            }
    }

    fn forget_the_long_dead(&self) -> Result<()> {
        for entry in fs::read_dir(&self.folder)?.flatten() {
            let age = entry
                .metadata()
                .and_then(|file| file.modified())
                .ok()
                .and_then(|at| at.elapsed().ok());
            if age > Some(FORGOTTEN_AFTER) && !self.is_alive(&entry.file_name().to_string_lossy()) {
                let _ = fs::remove_file(entry.path());
            }
        }
        Ok(())
    }
}

fn is_name(owner: &str) -> bool {
    (1..=64).contains(&owner.len()) && owner.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

impl Drop for Lock {
    fn drop(&mut self) {
        let mut attending = self.attending.lock();
        if attending.get(&self.owner).is_some_and(|lock| lock.strong_count() == 0) {
            attending.remove(&self.owner);
            let _ = fs::remove_file(&self.path);
        }
    }
}
