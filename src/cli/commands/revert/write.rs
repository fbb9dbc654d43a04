//! The writes of `berth revert`. Each is tried as a dry run first, so that nothing restarts in vain.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use kube::api::Patch;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{FIELD_MANAGER, Reversion, carries_changes};
use crate::cluster::{Client, Error, RemoteObject};
use crate::model::kind::Kind;
use crate::model::object::Key;
use crate::model::workload::Workload;
use crate::policy::MODE;

const TRIES: u32 = 20;
const PAUSE: Duration = Duration::from_millis(500);

pub async fn switch_off(client: &Client, name: &str) -> Result<()> {
    let namespace = RemoteObject::new(client, &Key::new(Kind::Namespace, "", name), FIELD_MANAGER);
    let patch = Patch::Merge(json!({"metadata": {"annotations": {MODE: "off"}}}));
    let written = namespace.patch::<Value>(&patch).await.map_err(with_advice);
    written.map(drop).with_context(|| format!("cannot set {MODE}=off on namespace {name}"))
}

pub async fn revert(client: &Client, reversion: &Reversion) -> Result<()> {
    let (kind, meta) = (reversion.workload.kind, &reversion.workload.meta);
    let remote = RemoteObject::new(client, &Key::new(kind, &meta.namespace, &meta.name), FIELD_MANAGER);
    let is_clean = |object: &Value| Workload::decode(kind, &object.to_string()).is_ok_and(|one| !carries_changes(&one));
    for _ in 0..TRIES {
        let present = get(&remote).await?;
        if ["uid", "generation"].iter().any(|key| present["metadata"][key] != reversion.stored["metadata"][key]) {
            bail!("it was changed after its rollout was judged");
        }
        // A restart is tried first: a running webhook then does the work, which leaves each field with its owner.
        for wanted in [&reversion.restarted, &reversion.reverted] {
            let patch = merge_patch(&reversion.stored, wanted);
            let dry_run = merge(&remote, &present, patch.clone(), true).await?;
            if !dry_run.as_ref().is_some_and(is_clean) {
                continue;
            }
            match merge(&remote, &present, patch, false).await? {
                Some(written) if is_clean(&written) => return disown(&remote).await,
                Some(_) => bail!("a replica of Berth had not seen {MODE}=off yet, and kept its changes"),
                None => break,
            }
        }
        sleep(PAUSE).await;
    }
    bail!("Berth still adds its changes, {} s after {MODE}=off", (PAUSE * TRIES).as_secs())
}

/// Fields that this command owned would conflict with the author's next server-side apply.
async fn disown(remote: &RemoteObject) -> Result<()> {
    for _ in 0..TRIES {
        let present = get(remote).await?;
        let entries = present["metadata"]["managedFields"].as_array().into_iter().flatten();
        let others: Vec<&Value> = entries.filter(|entry| entry["manager"] != FIELD_MANAGER).collect();
        if merge(remote, &present, json!({"metadata": {"managedFields": others}}), false).await?.is_some() {
            return Ok(());
        }
    }
    bail!("it is reverted, but {FIELD_MANAGER} still owns its fields, so a server-side apply needs --force-conflicts")
}

async fn get(remote: &RemoteObject) -> Result<Value> {
    remote.get().await?.context("it was deleted")
}

/// `None` if the object has been written since it was read as `present`.
async fn merge(remote: &RemoteObject, present: &Value, patch: Value, dry_run: bool) -> Result<Option<Value>> {
    let resource_version = present["metadata"]["resourceVersion"].as_str().unwrap_or_default();
    remote.patch_if_unchanged(resource_version, Patch::Merge(patch), dry_run).await.map_err(with_advice)
}

fn with_advice(error: Error) -> anyhow::Error {
    let error = error.of_write();
    // The API server has no code for a webhook that is down.
    if error.to_string().contains("failed calling webhook") {
        return anyhow!("{error}; start Berth, or delete its webhook configurations");
    }
    error.into()
}

/// The JSON merge patch from one map to another.
fn merge_patch(from: &Value, to: &Value) -> Value {
    let (Some(from), Some(to)) = (from.as_object(), to.as_object()) else { return to.clone() };
    let removed = from.keys().filter(|key| !to.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = to.iter().filter(|(key, value)| from.get(*key) != Some(value));
    let changed = changed.map(|(key, value)| (key.clone(), merge_patch(from.get(key).unwrap_or(&Value::Null), value)));
    Value::Object(removed.chain(changed).collect())
}
