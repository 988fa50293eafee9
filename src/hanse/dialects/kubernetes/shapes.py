"""The field names inside the parts of a pod that hanse does not honour, so that misspellings there are caught too."""

from hanse.dialects.fields import Shape


def shape(names: str = "", **nested: Shape) -> Shape:
    return {**dict.fromkeys(names.split()), **nested}


_REQUIREMENT = shape("key operator values")
LABEL_SELECTOR = shape("matchLabels", matchExpressions=_REQUIREMENT)
_POD_TERM = shape(
    "matchLabelKeys mismatchLabelKeys namespaces topologyKey",
    labelSelector=LABEL_SELECTOR,
    namespaceSelector=LABEL_SELECTOR,
)
_ACTIONS = shape(
    exec=shape("command"),
    httpGet=shape("host path port scheme", httpHeaders=shape("name value")),
    tcpSocket=shape("host port"),
)
_HOOK = {**_ACTIONS, **shape(sleep=shape("seconds"))}
_ITEMS = shape("key mode path")

NODE_PREFERENCE = shape("weight", preference=shape(matchExpressions=_REQUIREMENT, matchFields=_REQUIREMENT))
POD_AFFINITY = shape(
    requiredDuringSchedulingIgnoredDuringExecution=_POD_TERM,
    preferredDuringSchedulingIgnoredDuringExecution=shape("weight", podAffinityTerm=_POD_TERM),
)
SPREAD = shape(
    "matchLabelKeys maxSkew minDomains nodeAffinityPolicy nodeTaintsPolicy topologyKey whenUnsatisfiable",
    labelSelector=LABEL_SELECTOR,
)
LIFECYCLE = shape("stopSignal", postStart=_HOOK, preStop=_HOOK)
PROBE = {
    **_ACTIONS,
    **shape(
        "failureThreshold initialDelaySeconds periodSeconds successThreshold terminationGracePeriodSeconds "
        "timeoutSeconds",
        grpc=shape("port service"),
    ),
}
CLAIM = shape(
    "accessModes dataSource dataSourceRef storageClassName volumeAttributesClassName volumeMode volumeName",
    resources=shape("limits requests"),
    selector=LABEL_SELECTOR,
)
VOLUME = shape(
    "name awsElasticBlockStore azureDisk azureFile cephfs cinder fc flexVolume flocker gcePersistentDisk gitRepo "
    "glusterfs iscsi photonPersistentDisk portworxVolume quobyte rbd scaleIO storageos vsphereVolume",
    configMap=shape("defaultMode name optional", items=_ITEMS),
    csi=shape("driver fsType nodePublishSecretRef readOnly volumeAttributes"),
    downwardAPI=shape("defaultMode", items=shape("fieldRef mode path resourceFieldRef")),
    emptyDir=shape("medium sizeLimit"),
    ephemeral=shape(volumeClaimTemplate=shape("metadata", spec=CLAIM)),
    hostPath=shape("path type"),
    image=shape("pullPolicy reference"),
    nfs=shape("path readOnly server"),
    persistentVolumeClaim=shape("claimName readOnly"),
    projected=shape("defaultMode sources"),
    secret=shape("defaultMode optional secretName", items=_ITEMS),
)
