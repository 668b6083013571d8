# One export over eight pods. docs/applications/export.md says how to use it.
# The last pod to finish logs whether the folder is one linked chain, and fails if two files do not link.
apiVersion: batch/v1
kind: Job
metadata:
  name: waystone-export
spec:
  completionMode: Indexed
  # Also the number after the slash in --shard.
  completions: 8
  parallelism: 8
  # A pod that is run again skips the chunks that are whole.
  backoffLimitPerIndex: 4
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
            status: "True"
      # A wrong setting, which no retry mends.
      - action: FailJob
        onExitCodes:
          containerName: export
          operator: In
          values: [2]
  template:
    spec:
      restartPolicy: Never
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
      containers:
        - name: export
          # Your own image of Node.js, with Waystone installed.
          image: waystone:latest
          command: [waystone, history, export]
          args:
            - 2024-03-01..2024-03-31
            - --address=0xC02aaA39b223FE8D0A0e5C4F27eAD9083C756Cc2
            - --event=Transfer(address indexed from, address indexed to, uint256 value)
            - --out=/out/weth/
            - --shard=$(SHARD)/8
            - --data-dir=/data/waystone
          env:
            - name: SHARD
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
          resources:
            requests: { cpu: "2", memory: 512Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: out, mountPath: /out }
            - { name: data, mountPath: /data }
      volumes:
        # Every pod writes to it, so it must be ReadWriteMany, and keep file locks, as NFS 4 does.
        - name: out
          persistentVolumeClaim:
            claimName: waystone-export
        # Proven headers only. They can be proven again.
        - name: data
          emptyDir: {}
