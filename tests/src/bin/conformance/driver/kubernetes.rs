//! Drives pods through `kubectl`. The evidence is in a `hostPath` volume, so this program must run
//! on the pods' node.

use std::collections::HashMap;
use std::io::Write;
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, bail};
use rustix::process::{getegid, geteuid};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::{Driver, LABEL, PLATFORM_GRACE_SECONDS, RunInfo, Sandbox};
use crate::client::{Client, call};
use crate::deadline::Deadline;

#[derive(Clone, clap::Args)]
#[group(id = "cluster")]
pub struct Options {
    /// The kubectl context. The current one is never used
    #[arg(long, value_name = "NAME", required_if_eq("driver", "kubernetes"))]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    context: Option<String>,
    /// The namespace of the pods
    #[arg(long, value_name = "NAME", default_value = "default")]
    namespace: String,
    /// The image that --write-image writes. It must be on the node, for it is never pulled
    #[arg(
        long,
        value_name = "NAME",
        default_value = "localhost/boundary-conformance:latest"
    )]
    pub image: String,
    /// The node on which this program runs; needed if the cluster has several
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// Give the pods the node's network, for a cluster that has no network plug-in
    #[arg(long)]
    host_network: bool,
}

/// A Kubernetes cluster that has answered a request.
pub struct Cluster {
    options: Options,
    context: String,
    id: String,
    /// A watch on each pod, by name. A pod's exit status disappears with the pod, so the watch
    /// starts when the pod is created.
    watches: Mutex<HashMap<String, Client>>,
}

impl Cluster {
    pub fn open(run: &RunInfo, options: &Options) -> Result<Self> {
        let context = options
            .context
            .clone()
            .context("name the cluster with --context")?;
        let cluster = Self {
            options: options.clone(),
            context,
            id: run.id.into(),
            watches: Mutex::default(),
        };
        cluster
            .list(Deadline::generous())
            .context("this driver needs kubectl and a cluster that answers")?;
        Ok(cluster)
    }

    fn kubectl(&self, words: &str) -> Command {
        let mut command = Command::new("kubectl");
        command.args([
            format!("--context={}", self.context),
            format!("--namespace={}", self.options.namespace),
        ]);
        command.args(words.split(' '));
        command
    }

    fn manifest(&self, sandbox: &Sandbox) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": sandbox.name, "labels": {LABEL: self.id}},
            "spec": {
                "restartPolicy": "Never",
                "terminationGracePeriodSeconds": PLATFORM_GRACE_SECONDS,
                "automountServiceAccountToken": false,
                "nodeName": self.options.node,
                "hostNetwork": self.options.host_network,
                "securityContext": {
                    "runAsUser": geteuid().as_raw(),
                    "runAsGroup": getegid().as_raw(),
                },
                "containers": [{
                    "name": "sandbox",
                    "image": self.options.image,
                    "imagePullPolicy": "Never",
                    "command": sandbox.command,
                    "terminationMessagePolicy": "FallbackToLogsOnError",
                    "volumeMounts": [{"name": "evidence", "mountPath": sandbox.folder}],
                }],
                "volumes": [{
                    "name": "evidence",
                    "hostPath": {"path": sandbox.folder, "type": "Directory"},
                }],
            },
        })
    }

    fn watches(&self) -> MutexGuard<'_, HashMap<String, Client>> {
        self.watches.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the latest complete event of the pod's watch, or `null` if there is none yet.
    fn latest_event(&self, sandbox: &Sandbox) -> Result<Value> {
        let mut watches = self.watches();
        let watch = watches
            .get_mut(&sandbox.name)
            .context("the pod is not watched")?;
        let has_ended = watch.status()?.is_some();
        let text = watch.stdout();
        let events = serde_json::Deserializer::from_str(&text).into_iter::<Value>();
        let latest = events.map_while(Result::ok).last().unwrap_or_default();
        if has_ended && latest["type"] != "DELETED" {
            bail!(
                "the watch of the pod ended early: {}",
                watch.stderr().trim()
            );
        }
        Ok(latest)
    }
}

fn container_state(event: &Value) -> &Value {
    &event["object"]["status"]["containerStatuses"][0]["state"]
}

impl Driver for Cluster {
    fn create(&self, sandbox: &Sandbox) -> Result<()> {
        let mut manifest = NamedTempFile::new()?;
        write!(manifest, "{}", self.manifest(sandbox))?;
        call(
            self.kubectl("create --validate=false --filename")
                .arg(manifest.path()),
            Deadline::uninterruptible(),
        )?;
        let watch = Client::start(
            self.kubectl("get pod --watch --output-watch-events -o json")
                .arg(&sandbox.name),
        )?;
        self.watches().insert(sandbox.name.clone(), watch);
        // `kubectl exec` is refused until the API server has heard that the container runs.
        Deadline::generous().wait_until("the pod to start", || {
            let latest = self.latest_event(sandbox)?;
            let state = container_state(&latest);
            if state["waiting"]["reason"] == "ErrImageNeverPull" {
                bail!(
                    "the node lacks the image {}; import what --write-image writes",
                    self.options.image
                );
            }
            Ok(state["running"].is_object() || state["terminated"].is_object())
        })
    }

    fn exec(&self, sandbox: &Sandbox, command: &[String]) -> Command {
        let mut exec = self.kubectl("exec");
        exec.args([&sandbox.name, "--"]).args(command);
        exec
    }

    fn delete(&self, sandbox: &Sandbox, deadline: Deadline) -> Result<i32> {
        call(
            self.kubectl("delete pod --wait=false").arg(&sandbox.name),
            deadline,
        )?;
        let last = deadline.wait_for("the pod to be deleted", || {
            let event = self.latest_event(sandbox)?;
            if event["type"] == "DELETED" {
                Ok(Some(event))
            } else {
                Ok(None)
            }
        })?;
        let state = container_state(&last);
        serde_json::from_value(state["terminated"]["exitCode"].clone())
            .with_context(|| format!("the pod was deleted with no exit status: {state}"))
    }

    fn force_delete(&self, sandbox: &Sandbox, deadline: Deadline) -> Result<()> {
        let mut delete =
            self.kubectl("delete pod --force --grace-period=0 --wait=false --ignore-not-found");
        call(delete.arg(&sandbox.name), deadline).map(drop)
    }

    fn get(&self, sandbox: &Sandbox, deadline: Deadline) -> Result<bool> {
        let mut get = self.kubectl("get pod --ignore-not-found -o name");
        let name = call(get.arg(&sandbox.name), deadline)?;
        Ok(!name.is_empty())
    }

    fn list(&self, deadline: Deadline) -> Result<Vec<String>> {
        let names = call(
            self.kubectl("get pods -o name")
                .arg(format!("--selector={LABEL}={}", self.id)),
            deadline,
        )?;
        Ok(names
            .lines()
            .map(|name| name.trim_start_matches("pod/").into())
            .collect())
    }

    fn exit_details(&self, sandbox: &Sandbox) -> Result<Option<String>> {
        Ok(container_state(&self.latest_event(sandbox)?)
            .get("terminated")
            .map(Value::to_string))
    }
}
