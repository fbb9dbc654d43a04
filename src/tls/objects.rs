//! The Secret and the webhook configurations. A write succeeds only if the object has not changed since it was read.

use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration, WebhookClientConfig,
};
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::ResourceExt;
use kube::api::Patch;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::args::Args;
use crate::cluster::{self, Client, FIELD_MANAGER, RemoteObject};

const STATE_KEY: &str = "certificates.json";
const ROTATE_ANNOTATION: &str = "berth.dev/rotate";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("another writer came first")]
    Conflict,
    #[error(transparent)]
    Cluster(#[from] cluster::Error),
}

pub struct ManagedObjects {
    pub secret: RemoteObject,
    configurations: [RemoteObject; 2],
}

/// Not `Debug`, which keeps the key out of logs.
pub struct StoredSecret {
    resource_version: String,
    pub state: Option<Vec<u8>>,
    pub rotation_requested: bool,
}

pub struct StoredConfiguration<'a> {
    remote: &'a RemoteObject,
    fields: ConfigurationFields,
}

/// What the mutating and the validating configuration have in common.
#[derive(Deserialize)]
struct ConfigurationFields {
    metadata: ObjectMeta,
    #[serde(default)]
    webhooks: Vec<WebhookEntry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WebhookEntry {
    name: String,
    client_config: WebhookClientConfig,
}

impl ManagedObjects {
    pub fn new(args: &Args, client: &Client) -> Self {
        let name = &args.webhook_configuration;
        Self {
            secret: RemoteObject::of::<Secret>(client, Some(&args.namespace), &args.tls_secret, FIELD_MANAGER),
            configurations: [
                RemoteObject::of::<MutatingWebhookConfiguration>(client, None, name, FIELD_MANAGER),
                RemoteObject::of::<ValidatingWebhookConfiguration>(client, None, name, FIELD_MANAGER),
            ],
        }
    }

    /// Gives those that exist. A missing one is no fault, since deleting them is how Berth is switched off.
    pub async fn read_configurations(&self) -> Result<Vec<StoredConfiguration<'_>>, Error> {
        let mut found = Vec::new();
        for remote in &self.configurations {
            if let Some(fields) = remote.get().await? {
                found.push(StoredConfiguration { remote, fields });
            }
        }
        Ok(found)
    }

    /// Makes an empty Secret if there is none.
    pub async fn read_secret(&self) -> Result<StoredSecret, Error> {
        let secret = match self.secret.get::<Secret>().await? {
            Some(secret) => secret,
            None => self.create_secret().await?,
        };
        Ok(StoredSecret {
            resource_version: secret.resource_version().unwrap_or_default(),
            rotation_requested: secret.annotations().contains_key(ROTATE_ANNOTATION),
            state: secret.data.unwrap_or_default().remove(STATE_KEY).map(|bytes| bytes.0),
        })
    }

    /// An apply is the only way to create that RBAC can limit to a name. It sets no data, so it is harmless if
    /// another replica has just filled the Secret.
    async fn create_secret(&self) -> Result<Secret, Error> {
        let empty = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": self.secret.name()}});
        match self.secret.patch(&Patch::Apply(empty)).await {
            Err(error) if error.has_code(409) => Err(Error::Conflict),
            outcome => Ok(outcome?),
        }
    }

    pub async fn write_secret(&self, read: &StoredSecret, state: Vec<u8>, rotation_begun: bool) -> Result<(), Error> {
        let mut patch = json!({"data": {STATE_KEY: ByteString(state)}});
        if rotation_begun {
            patch["metadata"] = json!({"annotations": {ROTATE_ANNOTATION: null}});
        }
        write(&self.secret, &read.resource_version, Patch::Merge(patch)).await
    }

    /// Signals every change to the three objects, and never returns.
    pub async fn watch(&self, changed: &Notify) {
        let [mutating, validating] = &self.configurations;
        tokio::join!(
            self.secret.notify_of_changes(changed),
            mutating.notify_of_changes(changed),
            validating.notify_of_changes(changed),
        );
    }
}

impl StoredConfiguration<'_> {
    /// The `caBundle` of each webhook entry.
    pub fn bundles(&self) -> impl Iterator<Item = String> {
        self.fields.webhooks.iter().map(|entry| match &entry.client_config.ca_bundle {
            Some(bundle) => String::from_utf8_lossy(&bundle.0).into_owned(),
            None => String::new(),
        })
    }

    pub async fn publish(&self, bundle: &str) -> Result<(), Error> {
        if self.bundles().all(|published| published == bundle) {
            return Ok(());
        }
        let client_config = json!({"caBundle": ByteString(bundle.into())});
        let with_bundle = |entry: &WebhookEntry| json!({"name": entry.name, "clientConfig": client_config});
        let webhooks: Vec<Value> = self.fields.webhooks.iter().map(with_bundle).collect();
        let resource_version = self.fields.metadata.resource_version.as_deref().unwrap_or_default();
        write(self.remote, resource_version, Patch::Strategic(json!({"webhooks": webhooks}))).await?;
        tracing::info!(object = %self.remote, "updated the caBundle");
        Ok(())
    }
}

async fn write(remote: &RemoteObject, resource_version: &str, patch: Patch<Value>) -> Result<(), Error> {
    match remote.patch_if_unchanged(resource_version, patch, false).await? {
        Some(IgnoredAny) => Ok(()),
        None => Err(Error::Conflict),
    }
}
