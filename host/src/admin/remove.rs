//! Uninstalls a plugin: deletes its file and its table, and moves its data where no plugin finds it.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::{Admin, files, packages};
use crate::home::config::edit::plugin_table;
use crate::home::disk;
use crate::policy::Pin;

#[derive(PartialEq)]
pub struct RemovePlan {
    pub name: String,
    pub files: Vec<PathBuf>,
    pub removes_table: bool,
    /// The folders that are set aside.
    pub data: Vec<PathBuf>,
    /// It is deleted too, unless another plugin uses it.
    package: Option<String>,
    removes_pin_record: bool,
}

pub struct Removed {
    /// Where its data is now.
    pub data: Vec<PathBuf>,
    /// The package that was deleted with it.
    pub package: Option<String>,
}

impl Admin {
    pub fn plan_remove(&self, name: &str) -> Result<RemovePlan> {
        let (home, config) = (&self.home, self.home.read_config()?);
        let files = files::files_named(&home.plugins, name)?;
        let pin = plugin_table(&config, name).sha256;
        let is_pinned = |file: &PathBuf| files::digest(file).is_ok_and(|it| Some(Pin(it)) == pin);

        // Under `--plugins`, the name's table and data may be those of a plugin in the home.
        let own_folder = home.root.join("plugins");
        let is_alone = disk::resolve(&home.plugins).target == disk::resolve(&own_folder).target
            || files::files_named(&own_folder, name)?.is_empty();
        let owns_table = !home.has_foreign_plugins() || (is_alone && files.iter().any(is_pinned));
        let removes_table = owns_table && config.plugins.contains_key(name);
        let mut data = vec![home.foreign_data_folder(name)];
        if owns_table && is_alone {
            data.extend(home.data_folders(name)?);
        }
        data.retain(|folder| folder.exists());
        if files.is_empty() && data.is_empty() && !removes_table {
            return Err(self.no_such_plugin(name));
        }
        Ok(RemovePlan {
            name: name.into(),
            files,
            removes_table,
            package: plugin_table(&config, name)
                .package
                .filter(|_| removes_table),
            data,
            removes_pin_record: owns_table && is_alone,
        })
    }
}

impl RemovePlan {
    pub fn apply(&self, admin: &Admin) -> Result<Removed> {
        let (home, name) = (&admin.home, &self.name);
        let mut edit = home.edit_config()?;
        let is_current = admin.plan_remove(name)? == *self;
        ensure!(is_current, "{name} was changed meanwhile; try again");
        if self.removes_table {
            edit.forget(name)?;
            edit.save()?;
        }
        if self.removes_pin_record {
            home.remove_logins(name)?;
            home.forget_server(name)?;
            home.forget_outage(name)?;
            let documents = home.documents_folder(name);
            disk::found(fs::remove_dir_all(&documents))
                .with_context(disk::cannot("delete", &documents))?;
        }
        // Only now, so that a config that cannot be saved leaves no grants for a later namesake.
        let delete =
            |file: &PathBuf| fs::remove_file(file).with_context(disk::cannot("delete", file));
        let deleted = self.files.iter().try_for_each(delete);
        // Also if a file stays, as no pin keeps it from this data any more.
        let mut moved = Vec::new();
        for folder in &self.data {
            let when = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.6fZ");
            let removed = home.private_folder("data/.removed")?;
            let aside = removed.join(format!("{name}-{when}"));
            fs::rename(folder, &aside).with_context(disk::cannot("move", folder))?;
            moved.push(aside);
        }
        deleted?;
        let package = match &self.package {
            Some(package) if packages::delete_if_unused(home, package)? => Some(package.clone()),
            _ => None,
        };
        Ok(Removed {
            data: moved,
            package,
        })
    }
}
