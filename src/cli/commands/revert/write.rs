//! The writes of `berth revert`. Each is tried as a dry run first, so that nothing restarts in vain.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use kube::api::{GetParams, Patch, PatchParams};
use kube::{Client, core::Request};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{FIELD_MANAGER, Plan, carries_changes};
use crate::cluster::{Error, Listing, send};
use crate::json;
use crate::model::kind::Kind;
use crate::model::workload::Workload;
use crate::policy::MODE;

const TRIES: u32 = 20;
const PAUSE: Duration = Duration::from_millis(500);
/// Above the longest that admission may take.
const TIMEOUT: Duration = Duration::from_secs(40);

/// One object at the API server.
struct Target<'a> {
    client: &'a Client,
    path: Request,
    name: &'a str,
}

impl Target<'_> {
    async fn get(&self) -> Result<Value> {
        let request = self.path.get(self.name, &GetParams::default());
        Ok(serde_json::from_str(&send(self.client, TIMEOUT, || "read it".into(), request).await?)?)
    }

    /// `None` if the object has been written since `seen`.
    async fn merge(&self, mut patch: Value, seen: Option<&Value>, dry_run: bool) -> Result<Option<Value>> {
        json::set(
            &mut patch,
            &["metadata", "resourceVersion"],
            seen.map(|seen| seen["metadata"]["resourceVersion"].clone()),
        );
        let params = PatchParams { dry_run, field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
        let request = self.path.patch(self.name, &params, &Patch::Merge(patch));
        match send(self.client, TIMEOUT, || "patch it".into(), request).await.map_err(Error::of_write) {
            Ok(object) => Ok(Some(serde_json::from_str(&object)?)),
            Err(error) if error.has_code(409) => Ok(None),
            Err(error) if error.to_string().contains("failed calling webhook") => {
                bail!("{error}; start Berth, or delete its webhook configurations")
            }
            Err(error) => Err(error.into()),
        }
    }
}

pub async fn switch_off(client: &Client, name: &str) -> Result<()> {
    let target = Target { client, path: Listing::all(Kind::Namespace).request(), name };
    let written = target.merge(json!({"metadata": {"annotations": {MODE: "off"}}}), None, false).await;
    written.map(drop).with_context(|| format!("cannot set {MODE}=off on namespace {name}"))
}

pub async fn revert(client: &Client, plan: &Plan) -> Result<()> {
    let (kind, meta) = (plan.workload.kind, &plan.workload.meta);
    let target = Target { client, path: Listing::within(kind, &meta.namespace).request(), name: &meta.name };
    let is_clean = |object: &Value| Workload::decode(kind, &object.to_string()).is_ok_and(|one| !carries_changes(&one));
    for _ in 0..TRIES {
        let present = target.get().await?;
        if ["uid", "generation"].iter().any(|key| present["metadata"][key] != plan.stored["metadata"][key]) {
            bail!("it was changed after its rollout was judged");
        }
        // A running webhook does the work itself, which leaves each field with its owner.
        for wanted in [&plan.restarted, &plan.reverted] {
            let patch = merge_patch(&plan.stored, wanted);
            if !target.merge(patch.clone(), Some(&present), true).await?.as_ref().is_some_and(is_clean) {
                continue;
            }
            match target.merge(patch, Some(&present), false).await? {
                Some(written) if is_clean(&written) => return disown(&target).await,
                Some(_) => bail!("a replica of Berth had not seen {MODE}=off yet, and kept its changes"),
                None => break,
            }
        }
        sleep(PAUSE).await;
    }
    bail!("Berth still adds its changes, {} s after {MODE}=off", (PAUSE * TRIES).as_secs())
}

/// Fields that this command owned would conflict with the author's next server-side apply.
async fn disown(target: &Target<'_>) -> Result<()> {
    for _ in 0..TRIES {
        let present = target.get().await?;
        let entries = present["metadata"]["managedFields"].as_array().into_iter().flatten();
        let others: Vec<&Value> = entries.filter(|entry| entry["manager"] != FIELD_MANAGER).collect();
        if target.merge(json!({"metadata": {"managedFields": others}}), Some(&present), false).await?.is_some() {
            return Ok(());
        }
    }
    bail!("it is reverted, but {FIELD_MANAGER} still owns its fields, so a server-side apply needs --force-conflicts")
}

/// The JSON merge patch from one map to another.
fn merge_patch(from: &Value, to: &Value) -> Value {
    let (Some(from), Some(to)) = (from.as_object(), to.as_object()) else { return to.clone() };
    let removed = from.keys().filter(|key| !to.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = to.iter().filter(|(key, value)| from.get(*key) != Some(value));
    let changed = changed.map(|(key, value)| (key.clone(), merge_patch(from.get(key).unwrap_or(&Value::Null), value)));
    Value::Object(removed.chain(changed).collect())
}
