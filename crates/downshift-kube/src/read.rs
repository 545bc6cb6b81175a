//! Lists and gets, straight from the API server.

use std::sync::Arc;
use std::time::Duration;

use downshift_core::model::{Kind, Layer, Object};
use futures::{StreamExt, stream};
use http::header::{ACCEPT, HeaderValue};
use kube::api::{GetParams, ListParams};
use kube::core::Request;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::client::parse;
use crate::{Kube, KubeError, Source};

const READ_ATTEMPTS: u32 = 3;
const RETRY_AFTER: Duration = Duration::from_millis(500);
const PARALLEL_LISTS: usize = 8;

#[derive(Default)]
pub(crate) struct Listed {
    pub objects: Vec<Arc<Object>>,
    /// Where a watch carries on: the API version, and the resourceVersion. `None` if not installed.
    pub resume: Option<(String, String)>,
}

impl Listed {
    pub fn into_objects(self) -> Vec<Object> {
        self.objects.into_iter().map(Arc::unwrap_or_clone).collect()
    }
}

#[derive(Deserialize)]
struct ListPage<'a> {
    #[serde(default)]
    metadata: Value,
    /// Parsed one at a time: a page as a tree would be ten times its size.
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

/// How many objects make a page of about 1 MB. A pod or a HostedCluster is some 20 KB.
fn page_size(source: &Source) -> u32 {
    match source.kind.layer {
        _ if source.metadata_only => 500,
        Layer::HostedCluster | Layer::ControlPlane | Layer::Deployment | Layer::Pod => 50,
        _ => 250,
    }
}

/// An aggregated API that cannot leave out all but the metadata would answer 406.
fn or_whole_objects(mut request: http::Request<Vec<u8>>) -> http::Request<Vec<u8>> {
    const EITHER: &str =
        "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
    request
        .headers_mut()
        .insert(ACCEPT, HeaderValue::from_static(EITHER));
    request
}

fn unreadable(kind: &Kind) -> KubeError {
    KubeError::Rejected(format!("one {kind} cannot be parsed"))
}

/// Fails on one that is nested past the parser's limit. Leaving it out would pass for its absence.
pub(crate) fn parse_item(kind: &Kind, item: &RawValue) -> Result<Value, KubeError> {
    serde_json::from_str(item.get()).map_err(|_| unreadable(kind))
}

impl Kube {
    /// Gives each item of every page to `take`, and returns the list's resourceVersion.
    async fn pages(
        &self,
        collection: &Request,
        mut params: ListParams,
        source: &Source,
        mut take: impl FnMut(&RawValue) -> Result<(), KubeError>,
    ) -> Result<String, KubeError> {
        params.limit = Some(page_size(source));
        loop {
            let request = match source.metadata_only {
                true => or_whole_objects(collection.list_metadata(&params)?),
                false => collection.list(&params)?,
            };
            let answer = self.send_for_text(request).await?;
            let page: ListPage = parse(&answer)?;
            page.items.iter().flatten().try_for_each(|it| take(it))?;
            let field = |name| page.metadata[name].as_str().unwrap_or_default().to_owned();
            let token = field("continue");
            if token.is_empty() {
                return Ok(field("resourceVersion"));
            }
            params.continue_token = Some(token);
        }
    }

    /// Gives `take` each whole object of any kind. An empty namespace means all of them.
    pub(crate) async fn each_of(
        &self,
        kind: &Kind,
        namespace: &str,
        field_selector: Option<String>,
        mut take: impl FnMut(&Value),
    ) -> Result<(), KubeError> {
        if !self.catalog.has_group(&kind.group) {
            return Ok(());
        }
        self.discover_if_unknown(kind).await?;
        let collection = self.catalog.require(kind)?.within(namespace);
        let params = ListParams {
            field_selector,
            ..Default::default()
        };
        let take = |item: &RawValue| {
            serde_json::from_str(item.get()).iter().for_each(&mut take);
            Ok(())
        };
        let source = Source::whole(kind);
        self.pages(&collection, params, &source, take)
            .await
            .map(drop)
    }

    /// Lists through whichever version of the kind works, and gives `take` each item. Returns what it
    /// made of them, and where a watch carries on. An empty namespace means all of them.
    pub(crate) async fn fold<T: Default>(
        &self,
        source: &Source,
        namespace: &str,
        take: impl Fn(&mut T, &RawValue) -> Result<(), KubeError>,
    ) -> Result<(T, Option<(String, String)>), KubeError> {
        let Some(location) = self.catalog.locate(&source.kind)? else {
            return Ok(Default::default());
        };
        let mut failure = KubeError::NotFound(format!("{} is not served", source.kind));
        for attempt in 0..READ_ATTEMPTS {
            tokio::time::sleep(RETRY_AFTER * attempt).await;
            for (index, version) in location.versions() {
                let params = ListParams {
                    label_selector: source.labels.clone(),
                    field_selector: source.fields(),
                    ..Default::default()
                };
                let (collection, mut made) = (location.at(version, namespace), T::default());
                let take = |item: &RawValue| take(&mut made, item);
                match (self.pages(&collection, params, source, take)).await {
                    Ok(at) => {
                        location.worked(index);
                        return Ok((made, Some((version.clone(), at))));
                    }
                    Err(error @ (KubeError::Transient(_) | KubeError::NotFound(_))) => {
                        failure = error
                    }
                    Err(error) => return Err(error),
                }
            }
        }
        Err(failure)
    }

    pub(crate) async fn list(&self, source: &Source, namespace: &str) -> Result<Listed, KubeError> {
        let take = |objects: &mut Vec<Arc<Object>>, item: &RawValue| {
            let object = Object::of_kind(source.kind.clone(), &parse_item(&source.kind, item)?);
            let mut object = object.ok_or_else(|| unreadable(&source.kind))?;
            if let Some(sibling) = objects.last().map(Arc::as_ref) {
                object.share_with(sibling);
            }
            objects.push(Arc::new(object));
            Ok(())
        };
        let (objects, resume) = self.fold(source, namespace, take).await?;
        Ok(Listed { objects, resume })
    }

    /// Several lists at once, each with its kind, in no particular order.
    pub(crate) async fn list_each(
        &self,
        sources: Vec<Source>,
        namespace: &str,
    ) -> Vec<(Result<Listed, KubeError>, Kind)> {
        let list = |it: Source| async move { (self.list(&it, namespace).await, it.kind) };
        let lists = stream::iter(sources).map(list);
        lists.buffer_unordered(PARALLEL_LISTS).collect().await
    }

    pub(crate) async fn get(
        &self,
        kind: &Kind,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Object>, KubeError> {
        let Some(location) = self.catalog.locate(kind)? else {
            return Ok(None);
        };
        let request = location
            .within(namespace)
            .get(name, &GetParams::default())?;
        match self.send::<Value>(request).await {
            Ok(value) => Ok(Object::of_kind(kind.clone(), &value)),
            // A restarting API server answers 404 for a whole CRD; only this names the object.
            Err(KubeError::NotFound(message)) if message.contains(&format!("\"{name}\"")) => {
                Ok(None)
            }
            Err(KubeError::NotFound(message)) => Err(KubeError::Transient(message)),
            Err(error) => Err(error),
        }
    }

    /// Every HostedCluster, or those that a label selector matches, as of now.
    pub async fn hosted_clusters(&self, selector: Option<&str>) -> Result<Vec<Object>, KubeError> {
        self.require_hypershift()?;
        let source = Source {
            labels: selector.map(str::to_owned),
            ..Source::whole(&Kind::HOSTED_CLUSTER)
        };
        Ok(self.list(&source, "").await?.into_objects())
    }
}
