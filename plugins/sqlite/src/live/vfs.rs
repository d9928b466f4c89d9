//! Shows a snapshot to SQLite as a file that never changes.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ffi::{c_char, c_int, c_void};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::Once;

use rusqlite::ffi::{self, sqlite3_file, sqlite3_io_methods, sqlite3_vfs};
use rusqlite::{Connection, OpenFlags};
use toolcrib_sdk::Result;

use super::snapshot::Snapshot;
use crate::database;

/// A fraction of a millisecond of SQLite's work.
const STEPS_BETWEEN_CHECKS: c_int = 5000;

thread_local! {
    static CURRENT: RefCell<Option<Snapshot>> = const { RefCell::new(None) };
}

pub fn with_connection<T>(
    path: &Path,
    snapshot: Snapshot,
    read: impl Fn(Connection) -> Result<T>,
) -> (Result<T>, Snapshot) {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(register);
    CURRENT.set(Some(snapshot));
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY;
    let result =
        database::open(path, "vfs=snapshot&immutable=1", flags).and_then(|mut connection| {
            // The log must be followed while the query computes, too.
            let check = || with_snapshot(Snapshot::check_if_due).is_none();
            connection.progress_handler(STEPS_BETWEEN_CHECKS, Some(check))?;
            read(connection)
        });
    (result, CURRENT.take().expect("it was set above"))
}

fn with_snapshot<T>(action: impl FnOnce(&mut Snapshot) -> T) -> Option<T> {
    CURRENT.with_borrow_mut(|snapshot| snapshot.as_mut().map(action))
}

/// Fills `buffer`, unless the file ends first. On WASI, a seek and a read cost several host calls.
pub fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    unsafe extern "C" {
        fn pread(file: c_int, buffer: *mut c_void, length: usize, offset: i64) -> isize;
    }
    let mut filled = 0;
    while filled < buffer.len() {
        let (rest, at) = (&mut buffer[filled..], offset as i64 + filled as i64);
        // SAFETY: the file is open, and `rest` can be written for its length.
        match unsafe { pread(file.as_raw_fd(), rest.as_mut_ptr().cast(), rest.len(), at) } {
            0 => break,
            ..0 => return Err(io::Error::last_os_error()),
            length => filled += length as usize,
        }
    }
    Ok(filled)
}

fn register() {
    // SAFETY: SQLite has a default VFS, of which only `xOpen` depends on the structure that it is
    // called through. Ours is leaked, so it outlives every connection.
    unsafe {
        let vfs = sqlite3_vfs {
            zName: c"snapshot".as_ptr(),
            xOpen: Some(open),
            ..*ffi::sqlite3_vfs_find(std::ptr::null())
        };
        ffi::sqlite3_vfs_register(Box::leak(Box::new(vfs)), 0);
    }
}

/// SQLite neither locks, writes nor maps an immutable file.
static METHODS: sqlite3_io_methods = sqlite3_io_methods {
    iVersion: 1,
    xClose: Some(constant::<{ ffi::SQLITE_OK }>),
    xRead: Some(read),
    xWrite: None,
    xTruncate: None,
    xSync: None,
    xFileSize: Some(size),
    xLock: Some(lock),
    xUnlock: Some(lock),
    xCheckReservedLock: None,
    xFileControl: Some(control),
    xSectorSize: None,
    xDeviceCharacteristics: Some(constant::<{ ffi::SQLITE_IOCAP_IMMUTABLE }>),
    xShmMap: None,
    xShmLock: None,
    xShmBarrier: None,
    xShmUnmap: None,
    xFetch: None,
    xUnfetch: None,
};

unsafe extern "C" fn open(
    _: *mut sqlite3_vfs,
    _: *const c_char,
    file: *mut sqlite3_file,
    flags: c_int,
    granted_flags: *mut c_int,
) -> c_int {
    // Temporary tables and sorts are kept in memory, so no other file is needed.
    if flags & ffi::SQLITE_OPEN_MAIN_DB == 0 {
        return ffi::SQLITE_CANTOPEN;
    }
    // SAFETY: SQLite passes room for a file, and for the flags unless that pointer is null.
    unsafe {
        (*file).pMethods = &METHODS;
        if let Some(granted_flags) = granted_flags.as_mut() {
            *granted_flags = flags;
        }
    }
    ffi::SQLITE_OK
}

unsafe extern "C" fn read(
    _: *mut sqlite3_file,
    buffer: *mut c_void,
    length: c_int,
    offset: i64,
) -> c_int {
    // SAFETY: SQLite passes a buffer of this length. Zeroing initialises it, and SQLite requires
    // zeros after a short read.
    let buffer = unsafe {
        buffer.cast::<u8>().write_bytes(0, length as usize);
        std::slice::from_raw_parts_mut(buffer.cast(), length as usize)
    };
    match with_snapshot(|snapshot| snapshot.read(buffer, offset as u64)).flatten() {
        Some(filled) if filled == buffer.len() => ffi::SQLITE_OK,
        Some(_) => ffi::SQLITE_IOERR_SHORT_READ,
        None => ffi::SQLITE_IOERR_READ,
    }
}

unsafe extern "C" fn size(_: *mut sqlite3_file, size: *mut i64) -> c_int {
    let Some(length) = with_snapshot(|snapshot| snapshot.length) else {
        return ffi::SQLITE_IOERR_FSTAT;
    };
    // SAFETY: SQLite passes room for the size.
    unsafe { size.write(length as i64) };
    ffi::SQLITE_OK
}

extern "C" fn constant<const VALUE: c_int>(_: *mut sqlite3_file) -> c_int {
    VALUE
}

extern "C" fn lock(_: *mut sqlite3_file, _: c_int) -> c_int {
    ffi::SQLITE_OK
}

extern "C" fn control(_: *mut sqlite3_file, _: c_int, _: *mut c_void) -> c_int {
    ffi::SQLITE_NOTFOUND
}
