# Three services, and two batch Jobs that run on lent resources.
---
apiVersion: v1
kind: Pod
metadata:
  name: checkout-1
  namespace: shop
  labels: {app: checkout, koordinator.sh/qosClass: LS}
  ownerReferences: [{kind: ReplicaSet, name: checkout, controller: true}]
spec:
  nodeName: web-1
  nodeSelector: {pool: web}
  priority: 9500
  containers:
    - name: main
      resources: {requests: {cpu: "3", memory: 8Gi}}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: checkout-2
  namespace: shop
  labels: {app: checkout, koordinator.sh/qosClass: LS}
  ownerReferences: [{kind: ReplicaSet, name: checkout, controller: true}]
spec:
  nodeName: web-1
  nodeSelector: {pool: web}
  priority: 9500
  containers:
    - name: main
      resources: {requests: {cpu: "3", memory: 8Gi}}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: catalog-1
  namespace: shop
  labels: {app: catalog, koordinator.sh/qosClass: LS}
  ownerReferences: [{kind: ReplicaSet, name: catalog, controller: true}]
spec:
  nodeName: web-1
  nodeSelector: {pool: web}
  priority: 9500
  containers:
    - name: main
      resources: {requests: {cpu: "2", memory: 8Gi}}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: thumbnails-1
  namespace: media
  labels: {app: thumbnails, koordinator.sh/qosClass: BE}
  ownerReferences: [{kind: Job, name: thumbnails, controller: true}]
spec:
  nodeName: web-1
  priority: 5500
  containers:
    - name: main
      resources: {limits: {kubernetes.io/batch-cpu: "1000", kubernetes.io/batch-memory: 1Gi}}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: thumbnails-2
  namespace: media
  labels: {app: thumbnails, koordinator.sh/qosClass: BE}
  ownerReferences: [{kind: Job, name: thumbnails, controller: true}]
spec:
  nodeName: web-1
  priority: 5500
  containers:
    - name: main
      resources: {limits: {kubernetes.io/batch-cpu: "1000", kubernetes.io/batch-memory: 1Gi}}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: transcode-1
  namespace: media
  labels: {app: transcode, koordinator.sh/qosClass: BE}
  ownerReferences: [{kind: Job, name: transcode, controller: true}]
spec:
  nodeName: web-1
  priority: 5500
  containers:
    - name: main
      resources: {limits: {kubernetes.io/batch-cpu: "3000", kubernetes.io/batch-memory: 4Gi}}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: checkout-3
  namespace: shop
  labels: {app: checkout, koordinator.sh/qosClass: LS}
  ownerReferences: [{kind: ReplicaSet, name: checkout, controller: true}]
spec:
  nodeName: web-2
  nodeSelector: {pool: web}
  priority: 9500
  containers:
    - name: main
      resources: {requests: {cpu: "3", memory: 8Gi}}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: catalog-2
  namespace: shop
  labels: {app: catalog, koordinator.sh/qosClass: LS}
  ownerReferences: [{kind: ReplicaSet, name: catalog, controller: true}]
spec:
  nodeName: web-2
  nodeSelector: {pool: web}
  priority: 9500
  containers:
    - name: main
      resources: {requests: {cpu: "2", memory: 8Gi}}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: catalog-3
  namespace: shop
  labels: {app: catalog, koordinator.sh/qosClass: LS}
  ownerReferences: [{kind: ReplicaSet, name: catalog, controller: true}]
spec:
  nodeName: web-2
  nodeSelector: {pool: web}
  priority: 9500
  containers:
    - name: main
      resources: {requests: {cpu: "2", memory: 8Gi}}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: transcode-2
  namespace: media
  labels: {app: transcode, koordinator.sh/qosClass: BE}
  ownerReferences: [{kind: Job, name: transcode, controller: true}]
spec:
  nodeName: web-2
  priority: 5500
  containers:
    - name: main
      resources: {limits: {kubernetes.io/batch-cpu: "3000", kubernetes.io/batch-memory: 4Gi}}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: checkout-4
  namespace: shop
  labels: {app: checkout, koordinator.sh/qosClass: LS}
  ownerReferences: [{kind: ReplicaSet, name: checkout, controller: true}]
spec:
  nodeName: web-3
  nodeSelector: {pool: web}
  priority: 9500
  containers:
    - name: main
      resources: {requests: {cpu: "3", memory: 8Gi}}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: catalog-4
  namespace: shop
  labels: {app: catalog, koordinator.sh/qosClass: LS}
  ownerReferences: [{kind: ReplicaSet, name: catalog, controller: true}]
spec:
  nodeName: web-3
  nodeSelector: {pool: web}
  priority: 9500
  containers:
    - name: main
      resources: {requests: {cpu: "2", memory: 8Gi}}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: thumbnails-3
  namespace: media
  labels: {app: thumbnails, koordinator.sh/qosClass: BE}
  ownerReferences: [{kind: Job, name: thumbnails, controller: true}]
spec:
  nodeName: web-3
  priority: 5500
  containers:
    - name: main
      resources: {limits: {kubernetes.io/batch-cpu: "1000", kubernetes.io/batch-memory: 1Gi}}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: catalog-5
  namespace: shop
  labels: {app: catalog, koordinator.sh/qosClass: LS}
  ownerReferences: [{kind: ReplicaSet, name: catalog, controller: true}]
spec:
  nodeName: web-4
  nodeSelector: {pool: web}
  priority: 9500
  containers:
    - name: main
      resources: {requests: {cpu: "2", memory: 8Gi}}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: thumbnails-4
  namespace: media
  labels: {app: thumbnails, koordinator.sh/qosClass: BE}
  ownerReferences: [{kind: Job, name: thumbnails, controller: true}]
spec:
  nodeName: web-4
  priority: 5500
  containers:
    - name: main
      resources: {limits: {kubernetes.io/batch-cpu: "1000", kubernetes.io/batch-memory: 1Gi}}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: transcode-3
  namespace: media
  labels: {app: transcode, koordinator.sh/qosClass: BE}
  ownerReferences: [{kind: Job, name: transcode, controller: true}]
spec:
  nodeName: web-4
  priority: 5500
  containers:
    - name: main
      resources: {limits: {kubernetes.io/batch-cpu: "3000", kubernetes.io/batch-memory: 4Gi}}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: index-1
  namespace: search
  labels: {app: index, koordinator.sh/qosClass: LS}
  ownerReferences: [{kind: ReplicaSet, name: index, controller: true}]
spec:
  nodeName: data-1
  nodeSelector: {pool: data}
  priority: 9500
  containers:
    - name: main
      resources: {requests: {cpu: "4", memory: 16Gi}}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: index-2
  namespace: search
  labels: {app: index, koordinator.sh/qosClass: LS}
  ownerReferences: [{kind: ReplicaSet, name: index, controller: true}]
spec:
  nodeName: data-1
  nodeSelector: {pool: data}
  priority: 9500
  containers:
    - name: main
      resources: {requests: {cpu: "4", memory: 16Gi}}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: index-3
  namespace: search
  labels: {app: index, koordinator.sh/qosClass: LS}
  ownerReferences: [{kind: ReplicaSet, name: index, controller: true}]
spec:
  nodeName: data-1
  nodeSelector: {pool: data}
  priority: 9500
  containers:
    - name: main
      resources: {requests: {cpu: "4", memory: 16Gi}}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: index-4
  namespace: search
  labels: {app: index, koordinator.sh/qosClass: LS}
  ownerReferences: [{kind: ReplicaSet, name: index, controller: true}]
spec:
  nodeName: data-2
  nodeSelector: {pool: data}
  priority: 9500
  containers:
    - name: main
      resources: {requests: {cpu: "4", memory: 16Gi}}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
