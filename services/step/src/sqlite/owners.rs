//! Who is alive. An owner holds a lock on a file of its name, which the kernel frees if it dies.
//!
//! For an owner in another process it is the step service that holds the lock, and the owner may
//! well outlive that. Such a file is marked, and its owner gets a few seconds to attend again.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use threadle_service::auth::create_private_folder;
use tokio_util::sync::CancellationToken;

use crate::store::{Result, check_owner};

/// A dead owner's file is kept this long, in case it was only its step service that died.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(24 * 3600);
const GRACE: Duration = Duration::from_secs(5);

/// A file's length is its mark: none, that its owner is in another process, and that its lock was
/// first found free at its time of modification.
const REMOTE: u64 = 1;
const MISSED: u64 = 2;

pub struct Owners {
    folder: PathBuf,
    /// An owner that reconnects before we notice that it left shares its own lock.
    attending: Arc<Mutex<HashMap<String, Weak<Lock>>>>,
    /// Set if owners attend from other processes: since when, and whether this one has stopped.
    serving: OnceLock<(Instant, CancellationToken)>,
}

pub struct Lock {
    file: File,
    stopped: Option<CancellationToken>,
    owner: String,
    path: PathBuf,
    attending: Arc<Mutex<HashMap<String, Weak<Lock>>>>,
}

impl Owners {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, attending: Arc::default(), serving: OnceLock::new() }
    }

    pub fn serve_others(&self, stopped: CancellationToken) {
        self.serving.get_or_init(|| (Instant::now(), stopped));
    }

    pub fn attend(&self, owner: &str) -> Result<Arc<Lock>> {
        check_owner(owner)?;
        create_private_folder(&self.folder)?;
        self.forget_the_long_dead()?;
        let mut attending = self.attending.lock();
        if let Some(lock) = attending.get(owner).and_then(Weak::upgrade) {
            return Ok(lock);
        }
        let path = self.folder.join(owner);
        // It replaces any earlier file, whose lock a frozen step service may hold for ever.
        let draft = self.folder.join(format!("{owner}.{}", std::process::id()));
        let (file, stopped) = (File::create(&draft)?, self.serving.get().map(|it| it.1.clone()));
        file.lock()?;
        if stopped.is_some() {
            file.set_len(REMOTE)?;
        }
        fs::rename(&draft, &path)?;
        let lock = Arc::new(Lock {
            file,
            stopped,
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
        let doubt = |error: io::Error| error.kind() != ErrorKind::NotFound;
        check_owner(owner).is_ok()
            && self.shows_life(&self.folder.join(owner)).unwrap_or_else(doubt)
    }

    fn shows_life(&self, path: &Path) -> io::Result<bool> {
        let file = File::options().read(true).write(true).open(path)?;
        // Shared, so that two who look at once do not take each other for the owner.
        if file.try_lock_shared().is_err() {
            return Ok(true);
        }
        let mark = file.metadata()?;
        let has_just_started = self.serving.get().is_some_and(|(since, _)| since.elapsed() < GRACE);
        Ok(match mark.len() {
            REMOTE => file.set_len(MISSED).is_ok(),
            MISSED => has_just_started || mark.modified()?.elapsed().is_ok_and(|age| age < GRACE),
            _ => false,
        })
    }

    fn forget_the_long_dead(&self) -> Result<()> {
        for entry in fs::read_dir(&self.folder)?.flatten() {
            let age = entry
                .metadata()
                .and_then(|file| file.modified())
                .ok()
                .and_then(|at| at.elapsed().ok());
            if age > Some(FORGOTTEN_AFTER)
                && File::open(entry.path()).is_ok_and(|file| file.try_lock_shared().is_ok())
            {
                let _ = fs::remove_file(entry.path());
            }
        }
        Ok(())
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let mut attending = self.attending.lock();
        if attending.get(&self.owner).is_some_and(|lock| lock.strong_count() == 0) {
            attending.remove(&self.owner);
            let (ours, there) = (self.file.metadata(), fs::metadata(&self.path));
            let is_ours = ours.is_ok_and(|ours| there.is_ok_and(|there| there.ino() == ours.ino()));
            // If it is we who are going, the owner may not be.
            if is_ours && !self.stopped.as_ref().is_some_and(CancellationToken::is_cancelled) {
                let _ = fs::remove_file(&self.path);
            }
        }
    }
}
