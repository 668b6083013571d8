# Prometheus alert rules for both kinds of node. docs/operating/deployment.md says how to load them.
groups:
  - name: waystone
    rules:
      - alert: WaystoneDown
        expr: up == 0 and on (job, instance) last_over_time(waystone_info[1d])
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is not answering"
          description: The process has stopped, or is stuck. Its log says why.

      - alert: WaystoneNotJoined
        expr: waystone_joined == 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has no peers"
          description: Check the bootnodes or the Registry, and that the node's port is not blocked.

      - alert: WaystoneUnreachable
        expr: waystone_reachability{state="unreachable"} == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Strangers cannot reach {{ $labels.instance }}"
          description: It fetches content, but serves nobody. `waystone status` says what to change.

      - alert: WaystoneDamage
        expr: increase(waystone_damaged_records_total[1h]) > 0 or increase(waystone_damaged_files_total[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} keeps finding damage in {{ $labels.store }}"
          description: Damaged data is never used. Check the disk, and that there is a recent backup.

      # Damage found during a start is counted before the first scrape, so only this rule sees it.
      - alert: WaystoneWarning
        expr: waystone_warning{code!~"unreachable|client"} == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} warns of: {{ $labels.code }}"
          description: "`waystone status` gives the whole message."

      # `not_found` is an answer, so it is no failure.
      - alert: WaystoneLookupsFailing
        expr: |
          sum by (job, instance) (increase(waystone_lookup_duration_seconds_count{outcome!~"found|not_found"}[15m]))
            > 10 + 0.25 * sum by (job, instance) (increase(waystone_lookup_duration_seconds_count[15m]))
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Over a quarter of the lookups on {{ $labels.instance }} fail"
          description: Peers do not answer, or transfers break. Check the link for loss.

      # The range keeps a client that swings between two bad states from resetting the wait.
      - alert: WaystoneClientFailing
        expr: max_over_time(waystone_client_state{state=~"failing|hanging|otherChain"}[2m]) == 1
        for: 4m
        labels: { severity: critical }
        annotations:
          summary: "The execution client of {{ $labels.instance }} cannot be used: {{ $labels.state }}"
          description: "`waystone status` gives the cause, such as a refused connection or password."

      - alert: WaystoneClientBehind
        expr: waystone_client_head_age_seconds and on (job, instance) waystone_client_state{state="behind"} == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The execution client of {{ $labels.instance }} is {{ $value | humanizeDuration }} behind"
          description: It is syncing, or has lost its consensus client or its peers.

      # A client can give its head, and still fail every read.
      - alert: WaystoneClientReadsFailing
        expr: |
          increase(waystone_source_reads_total{source="client",outcome="failed"}[10m]) > 0
            and ignoring (outcome) increase(waystone_source_reads_total{source="client",outcome="answered"}[10m]) == 0
            unless on (job, instance) waystone_warning{code="client"}
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The execution client of {{ $labels.instance }} fails every read"
          description: Without headers the node cannot check new content. Check the client named by --headers.

      # A failing beacon server, or finality that has stalled, fires WaystoneWarning.
      - alert: WaystoneBeaconConflict
        expr: waystone_beacon_conflict == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has seen two finalized beacon blocks that conflict"
          description: The light client has stopped. `waystone status` says how to start it again.

      - alert: WaystoneSourceLying
        expr: increase(waystone_source_reads_total{outcome="invalid"}[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: "A source ({{ $labels.source }}) sent {{ $labels.instance }} data that failed its check"
          description: None of it was used. The log names the source.

      - alert: WaystoneUpstreamFailing
        expr: increase(waystone_gateway_upstream_failures_total[5m]) > 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "The gateway on {{ $labels.instance }} cannot reach its upstream client"
          description: Calls about the chain's state, and new transactions, fail.

      - alert: WaystoneGatewayRefusing
        expr: rate(waystone_gateway_calls_total{outcome="refused"}[5m]) > 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The gateway on {{ $labels.instance }} keeps refusing calls"
          description: A caller is over a limit on rate or memory.

      - alert: WaystoneRegistryStale
        expr: waystone_registry_age_seconds > 300
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot read the Registry"
          description: Once its copy is too old, the relay can check neither peers nor routes.
