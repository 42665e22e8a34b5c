//! The shared state in one SQLite file.

mod marks;
mod purged;
mod together;

use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use rusqlite::TransactionBehavior::{Deferred, Immediate};
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{
    Connection, ErrorCode, FileControl, MAIN_DB, OpenFlags, OptionalExtension, Params, Row,
};

use self::purged::{may_be_purged, purge};
use self::together::Together;
use super::backend::{Backend, Declared, FORMAT, Outcome, PURGE_BATCH, damaged, locked};
use super::query::SingleUse;
use super::{
    Answer, FlowLabel, Mark, MarkId, Marked, Quarantine, Query, Revocation, RevocationKind, Spend,
    Tally, pause,
};
use crate::{ErrorKind, os};

/// SQLite counts milliseconds in 32 bits.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

pub(super) struct Sqlite {
    path: PathBuf,
    tally: PathBuf,
    timeout: Duration,
    open: Mutex<Option<Open>>,
    /// The queries that spend an id, each with its time.
    spending: Together<(Query, i64), Answer>,
}

struct Open {
    db: Connection,
    inode: (u64, u64),
}

#[derive(Clone, Copy, PartialEq)]
enum Intent {
    Read,
    /// A write that has nothing to do while there is no file.
    Remove,
    Add,
}

impl Sqlite {
    pub(super) fn new(path: PathBuf, timeout: Duration) -> Self {
        // SQLite gives a meaning of its own to names such as `:memory:` and `file:x`.
        let path = if path.is_absolute() { path } else { PathBuf::from(".").join(path) };
        let tally = path.with_added_extension("tally");
        let timeout = timeout.min(LONGEST_TIMEOUT);
        Self { path, tally, timeout, open: Mutex::new(None), spending: Together::new() }
    }

    /// Runs `work` in a transaction. Without a file, only `Add` has anything to work on.
    fn transact<T: Default>(
        &self,
        intent: Intent,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Outcome<T> {
        let mut slot = locked(&self.open);
        // If the file was removed or replaced, other processes are writing to the new one.
        let inode = self.inode()?;
        let open = match slot.take().filter(|open| Some(open.inode) == inode) {
            Some(open) => open,
            None if inode.is_none() && intent != Intent::Add => return Ok(T::default()),
            None => self.open()?,
        };
        let behaviour = if intent == Intent::Read { Deferred } else { Immediate };
        let transaction =
            slot.insert(open).db.transaction_with_behavior(behaviour).map_err(failed)?;
        // A newer toolbound may upgrade the file while we run.
        supported(format(&transaction).map_err(failed)?)?;
        let value = work(&transaction).map_err(failed)?;
        transaction.commit().map_err(failed)?;
        Ok(value)
    }

    fn inode(&self) -> Outcome<Option<(u64, u64)>> {
        match os::found(fs::metadata(&self.path)).map_err(ErrorKind::Read)? {
            Some(metadata) if !metadata.is_file() => Err(ErrorKind::NotAFile),
            metadata => {
                let identity = metadata.map(|it| toolbound_os::identity(&self.path, &it));
                Ok(identity.transpose().map_err(ErrorKind::Read)?.map(|it| it.inode))
            }
        }
    }

    fn open(&self) -> Outcome<Open> {
        let inode = self.create().map_err(ErrorKind::Write)?;
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut db = Connection::open_with_flags(&self.path, flags).map_err(failed)?;
        db.busy_timeout(self.timeout).map_err(failed)?;
        if cfg!(windows) {
            self.keep_side_files_private(&db)?;
        }
        db.set_prepared_statement_cache_capacity(48);
        let started = Instant::now();
        // SQLite does not wait by itself when two processes switch a new file to WAL at once.
        while let Err(error) = prepare(&mut db) {
            let busy = error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy);
            if !busy || started.elapsed() > self.timeout {
                return Err(failed(error));
            }
            thread::sleep(Duration::from_millis(2));
        }
        Ok(Open { db, inode })
    }

    /// On Windows, those that SQLite creates get their folder's access list. So they are made here,
    /// and it is told not to remove them.
    fn keep_side_files_private(&self, db: &Connection) -> Outcome<()> {
        for end in ["-wal", "-shm"] {
            let mut path = self.path.clone();
            path.as_mut_os_string().push(end);
            if let Err(error) = toolbound_os::patiently(|| toolbound_os::create_private(&path))
                && error.kind() != io::ErrorKind::AlreadyExists
            {
                return Err(ErrorKind::Write(error));
            }
        }
        db.file_control(Some(MAIN_DB), FileControl::PersistWal(&mut 1)).map_err(failed)?;
        // With any limit, the last to close empties the log, so it cannot spoil a restored backup.
        db.pragma_update(None, "journal_size_limit", 8 << 20).map_err(failed)
    }

    /// Makes the file private if it is new. On Unix, SQLite gives its side files the same mode.
    fn create(&self) -> io::Result<(u64, u64)> {
        // Closing any descriptor of a file drops the whole process's POSIX locks on it, so no
        // other thread may open the database until ours is closed.
        static CREATING: Mutex<()> = Mutex::new(());
        let _alone = locked(&CREATING);
        let path = os::follow_links(&self.path)?;
        os::create_folders_above(&path)?;
        match toolbound_os::create_private(&path) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
            _ => Ok(toolbound_os::identity(&path, &fs::metadata(&path)?)?.inode),
        }
    }

    /// Says whether the statement changed a row.
    fn change(&self, intent: Intent, sql: &str, values: impl Params) -> Outcome<bool> {
        self.transact(intent, |db| Ok(db.prepare_cached(sql)?.execute(values)? > 0))
    }

    fn list<T>(&self, sql: &str, record: fn(&Row<'_>) -> rusqlite::Result<T>) -> Outcome<Vec<T>> {
        self.transact(Intent::Read, |db| db.prepare_cached(sql)?.query_map([], record)?.collect())
    }
}

impl Backend for Sqlite {
    fn place(&self) -> String {
        self.path.display().to_string()
    }

    fn exists(&self) -> bool {
        !matches!(self.inode(), Ok(None))
    }

    fn connect(&self, _declared: Option<Declared>, _now: i64) -> Outcome<()> {
        self.transact(Intent::Read, |_| Ok(()))
    }

    fn check(&self, query: &Query, now: i64) -> Outcome<Answer> {
        if query.spends.is_empty() {
            return self.transact(Intent::Read, |db| answer(db, query, now));
        }
        self.spending.run((query.clone(), now), |queries| {
            self.transact(Intent::Add, |db| {
                queries.iter().map(|(it, now)| answer(db, it, *now)).collect()
            })
        })
    }

    fn revoke(&self, Revocation { kind, id, reason, at }: &Revocation) -> Outcome<bool> {
        let sql = "INSERT INTO revocations VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING";
        self.change(Intent::Add, sql, (kind.as_str(), id, reason, at))
    }

    fn revocations(&self) -> Outcome<Vec<Revocation>> {
        self.list("SELECT * FROM revocations", revocation)
    }

    fn quarantine(&self, Quarantine { server, tool, reason, at }: &Quarantine) -> Outcome<bool> {
        let sql = "INSERT INTO quarantines VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING";
        let name = tool.as_deref().unwrap_or_default();
        let is_new = self.change(Intent::Add, sql, (server, tool.is_some(), name, reason, at))?;
        // Also if it is not new, since whoever recorded it first may not have got this far.
        Tally::open(&self.tally).and_then(Tally::add_one).map_err(ErrorKind::Write)?;
        Ok(is_new)
    }

    fn quarantine_tally(&self) -> Option<Tally> {
        Tally::open(&self.tally).ok()
    }

    fn quarantines(&self) -> Outcome<Vec<Quarantine>> {
        self.list("SELECT * FROM quarantines", quarantine)
    }

    fn release(&self, server: &str, tool: Option<&str>) -> Outcome<bool> {
        let sql = "DELETE FROM quarantines WHERE server = ? AND has_tool = ? AND tool = ?";
        self.change(Intent::Remove, sql, (server, tool.is_some(), tool.unwrap_or_default()))
    }

    fn raise_flow(&self, FlowLabel { flow, level, source, at }: &FlowLabel) -> Outcome<bool> {
        let sql = "INSERT INTO flows VALUES (?1, ?2, ?3, ?4) \
                   ON CONFLICT DO UPDATE SET level = ?2, source = ?3, at = ?4 WHERE level < ?2";
        self.change(Intent::Add, sql, (flow, level, source, at))
    }

    fn flows(&self) -> Outcome<Vec<FlowLabel>> {
        self.list("SELECT * FROM flows", flow_label)
    }

    fn mark(&self, marks: &[Mark], now: i64) -> Outcome<Marked> {
        self.transact(Intent::Add, |db| marks::mark(db, marks, now))
    }

    fn are_marked(&self, asked: &[(MarkId, MarkId)], now: i64) -> Outcome<Vec<bool>> {
        let mut found = self.transact(Intent::Read, |db| marks::are_marked(db, asked, now))?;
        // Before the first mark there is nothing to ask.
        found.resize(asked.len(), false);
        Ok(found)
    }

    fn marked_values(&self, set: &MarkId, now: i64) -> Outcome<Vec<String>> {
        self.transact(Intent::Read, |db| marks::values(db, set, now))
    }

    fn unmark(&self, member: &MarkId) -> Outcome<bool> {
        self.transact(Intent::Remove, |db| marks::unmark(db, member))
    }

    fn clear_flow(&self, flow: &str) -> Outcome<bool> {
        self.change(Intent::Remove, "DELETE FROM flows WHERE flow = ?", [flow])
    }
}

/// Sets the connection up, and gives an empty file our tables. Any other file is left alone.
fn prepare(db: &mut Connection) -> rusqlite::Result<()> {
    // A spent id that a power cut took back could be spent again.
    db.pragma_update(None, "synchronous", "FULL")?;
    let is_empty = |db: &Connection| -> rusqlite::Result<bool> {
        let tables: i64 =
            db.query_row("SELECT count(*) FROM sqlite_schema", [], |row| row.get(0))?;
        Ok(tables == 0 && format(db)? == 0)
    };
    if !is_empty(db)? {
        return Ok(());
    }
    db.pragma_update(None, "journal_mode", "WAL")?;
    let transaction = db.transaction_with_behavior(Immediate)?;
    if is_empty(&transaction)? {
        transaction.execute_batch(include_str!("schema.sql"))?;
        transaction.pragma_update(None, "user_version", FORMAT)?;
    }
    transaction.commit()
}

fn format(db: &Connection) -> rusqlite::Result<i64> {
    db.prepare_cached("PRAGMA user_version")?.query_row([], |row| row.get(0))
}

fn supported(format: i64) -> Outcome<()> {
    match format {
        FORMAT => Ok(()),
        newer if newer > FORMAT => Err(ErrorKind::NewerFormat(newer.unsigned_abs())),
        _ => Err(damaged()),
    }
}

fn answer(db: &Connection, query: &Query, now: i64) -> rusqlite::Result<Answer> {
    let mut answer = Answer::default();
    for (kind, id) in &query.revocations {
        let sql = "SELECT * FROM revocations WHERE kind = ? AND id = ?";
        answer.revoked.extend(find(db, sql, (kind.as_str(), id), revocation)?);
    }
    if let Some((server, tool)) = &query.quarantine {
        let sql = "SELECT * FROM quarantines WHERE server = ?1 AND has_tool = 0 UNION ALL \
                   SELECT * FROM quarantines WHERE server = ?1 AND has_tool = 1 AND tool = ?2";
        answer.quarantine = find(db, sql, (server, tool), quarantine)?;
        let paused = find(db, sql, (pause::stored_name(server), tool), quarantine)?;
        answer.pause = paused.and_then(pause::from_stored);
    }
    if let Some(flow) = &query.flow {
        answer.flow = find(db, "SELECT * FROM flows WHERE flow = ?", [flow], flow_label)?;
    }
    for single_use in &query.spends {
        answer.spends.push(spend(db, single_use, now)?);
    }
    Ok(answer)
}

fn spend(db: &Connection, single_use: &SingleUse, now: i64) -> rusqlite::Result<Spend> {
    let SingleUse { id, expires, .. } = single_use;
    if *expires <= now {
        return Ok(Spend::Expired);
    }
    let sql = "DELETE FROM spent WHERE id IN (SELECT id FROM spent WHERE expires <= ? LIMIT ?) \
               RETURNING expires";
    purge(db, sql, [now, PURGE_BATCH])?;
    let sql = "INSERT INTO spent VALUES (?, ?) ON CONFLICT DO NOTHING";
    if db.prepare_cached(sql)?.execute((id, expires))? == 0 {
        return Ok(Spend::Replayed);
    }
    Ok(if may_be_purged(db, *expires)? { Spend::Forgotten } else { Spend::Fresh })
}

fn find<T>(
    db: &Connection,
    sql: &str,
    values: impl Params,
    record: fn(&Row<'_>) -> rusqlite::Result<T>,
) -> rusqlite::Result<Option<T>> {
    db.prepare_cached(sql)?.query_row(values, record).optional()
}

/// Keeps rusqlite's traits off a public type.
struct KindColumn(RevocationKind);

impl FromSql for KindColumn {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        RevocationKind::named(value.as_str()?).map(Self).ok_or(FromSqlError::InvalidType)
    }
}

fn revocation(row: &Row<'_>) -> rusqlite::Result<Revocation> {
    let (KindColumn(kind), id, reason, at) = row.try_into()?;
    Ok(Revocation { kind, id, reason, at })
}

fn quarantine(row: &Row<'_>) -> rusqlite::Result<Quarantine> {
    let (server, has_tool, tool, reason, at) = row.try_into()?;
    Ok(Quarantine { server, tool: bool::then_some(has_tool, tool), reason, at })
}

fn flow_label(row: &Row<'_>) -> rusqlite::Result<FlowLabel> {
    let (flow, level, source, at) = row.try_into()?;
    Ok(FlowLabel { flow, level, source, at })
}

fn failed(error: rusqlite::Error) -> ErrorKind {
    ErrorKind::Unavailable(error.to_string())
}
