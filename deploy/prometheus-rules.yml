# Alerts for Baryon. `./run test-alerts` makes each one's fault, and sees it fire.

groups:
  - name: baryon control plane
    rules:
      - alert: BaryonControllerDown
        expr: up{job="baryon"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: >-
            Prometheus cannot scrape {{ $labels.instance }}
          action: >-
            On that host, run `systemctl status baryon` and `journalctl -u baryon`. If it runs, Prometheus's
            target page gives the cause: a 401 is a wrong metrics_token.

      - alert: BaryonNoLeader
        expr: absent(baryon_leader == 1)
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: >-
            No controller leads: traffic flows, but nothing changes or fails over
          action: >-
            Run `baryon status`, which gives the cause. Check that a controller runs, and reaches its
            database. After a restore, see docs/operate/backups.md.

      - alert: BaryonNoStandby
        expr: baryon_controllers{role="standby", state="dead"} > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: >-
            The standby controller does not run
          action: >-
            `baryon status` names it. Start it, and check that it reaches the database. One that is gone for
            good is forgotten after a day.

      - alert: BaryonWritesFailing
        expr: increase(baryon_write_failures_total[5m]) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: >-
            The database does not take the writes of {{ $labels.instance }}
          action: >-
            `baryon status` and that process's log give the database's own words. Check first that its disk
            has room.

      - alert: BaryonWorkerFailing
        expr: baryon_worker_healthy == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: >-
            The background job {{ $labels.worker }} has a problem
          action: >-
            `baryon status` lists it under Mistakes. If it has raised, `journalctl -u baryon` has the
            traceback.

      - alert: BaryonAppFailing
        expr: baryon_app_failing > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: >-
            {{ $labels.app }} raises, so {{ $value }} records get no flows
          action: >-
            This is a bug. `baryon status` names the resources, `baryon audit --resource ID` the change to
            undo, and the log has the traceback to report.

      - alert: BaryonRefusalFlood
        expr: increase(baryon_audit_left_out_total[5m]) > 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: >-
            {{ $labels.instance }} refuses writes too fast to record each
          action: >-
            `baryon audit --refused --since 10m` names the caller and its address. Stop that client, revoke
            its token, or block the address.

  - name: baryon nodes
    rules:
      - alert: BaryonNodeDisconnected
        expr: baryon_node_connected == 0 and on (instance) baryon_leader == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: >-
            {{ $labels.node }} is not connected, and follows no change
          action: >-
            `baryon node list` gives the cause. Check the host, `systemctl status openvswitch-switch` there,
            and its link to the controllers. `baryon audit --resource NODE` shows changes to its address.

      - alert: BaryonNodeLagging
        expr: baryon_node_lag_seconds > 10 and baryon_node_connected == 1 and on (instance) baryon_leader == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: >-
            {{ $labels.node }} has not confirmed a change for {{ $value }} s
          action: >-
            Check the load and the log of its ovs-vswitchd. `baryon audit --since 10m` shows whether somebody
            is making many changes.

      - alert: BaryonShimDown
        expr: baryon_shim_connected == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: >-
            The shim of {{ $labels.node }} is not connected
          action: >-
            On the node, run `systemctl status baryon-shim` and `journalctl -u baryon-shim`. Its services move
            to other shims. If it is gone for good, run `openstack network agent delete` on its DHCP agent.

      - alert: BaryonShimBehind
        expr: baryon_shim_namespaces_behind > 0 and baryon_shim_connected == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: >-
            {{ $value }} namespaces on {{ $labels.node }} do not run as wanted
          action: >-
            On the node, check the load and `journalctl -u baryon-shim`. A restart of the shim stops no
            service.

      - alert: BaryonConntrackFull
        expr: baryon_conntrack_free / baryon_conntrack_capacity < 0.1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: >-
            The connection table of {{ $labels.node }} is nearly full
          action: >-
            Raise net.netfilter.nf_conntrack_max there, or in userspace `ovs-appctl dpctl/ct-set-maxconns N`.
            `ovs-appctl dpctl/dump-conntrack` shows whose addresses fill it.

  - name: baryon gateways
    rules:
      - alert: BaryonGatewayDown
        expr: baryon_gateway_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: >-
            BFD has lost the gateway node {{ $labels.node }}
          action: >-
            Its routers have moved, if another gateway could take them. Check the host and its link to the
            underlay. When it is back, run `baryon rebalance`.

      - alert: BaryonBfdSessionDown
        expr: baryon_bfd_sessions{state="down"} > 0 unless on () baryon_gateway_up == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: >-
            {{ $labels.node }} has lost {{ $value }} BFD peers
          action: >-
            `baryon status` names them. Check the links and firewalls of the underlay between those nodes:
            tenants' packets are lost there too.

      - alert: BaryonUplinkDown
        expr: baryon_uplink_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: >-
            {{ $labels.node }} has no link to the physical network {{ $labels.physical_network }}
          action: >-
            Check the cables and switch ports of that bridge, with `ovs-vsctl show` and `ip link` on the node.

      - alert: BaryonUpstreamSilent
        expr: baryon_upstream_unanswered > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: >-
            The upstream router of network {{ $labels.network_id }} does not answer {{ $value }} gateway nodes
          action: >-
            `baryon status` names them. If it is all, check that router, and the subnet's gateway_ip in
            `baryon audit --resource NETWORK`. Otherwise check those nodes' switch ports.

      - alert: BaryonBgpSessionDown
        expr: baryon_bgp_session_up == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: >-
            Speaker {{ $labels.speaker }} has no session with {{ $labels.peer }}
          action: >-
            The leader's log gives the cause. Check the peer, its AS number and its password. `baryon audit
            --resource bgp-peer` shows changes to them.

  - name: baryon resources
    rules:
      - alert: BaryonResourcesInError
        expr: baryon_resources_in_error > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: >-
            {{ $value }} resources of the kind {{ $labels.kind }} are in ERROR
          action: >-
            `baryon status` gives each one's cause, and `baryon audit --resource ID` who last changed it. Fix
            any node or shim that is down first.

      - alert: BaryonMistakes
        expr: baryon_mistakes > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: >-
            Something is set up wrongly
          action: >-
            `baryon status` lists each mistake with its fix, and `baryon audit --since 1h` who may have made
            it.

      - alert: BaryonMembersDown
        expr: baryon_lb_members{status="ERROR"} > 0
        for: 15m
        labels: { severity: info }
        annotations:
          summary: >-
            {{ $value }} members of load balancers fail their health checks
          action: >-
            `baryon status` names them. `baryon audit --resource MEMBER` shows changes, as does the same for
            its port's security groups. Without one, the fault is inside the instance, and its owner's to fix.

      - alert: BaryonAddressesLow
        expr: baryon_addresses_free / baryon_addresses_capacity < 0.1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: >-
            Network {{ $labels.network }} ({{ $labels.network_id }}) is running out of IPv{{
            $labels.ip_version }} addresses
          action: >-
            Add a subnet, or widen an allocation pool. `baryon audit --resource NETWORK` shows who took them.

      - alert: BaryonSegmentsLow
        expr: baryon_segments_free / baryon_segments_capacity < 0.1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: >-
            Segment ids are running out: {{ $labels.network_type }} {{ $labels.physical_network }}
          action: >-
            Extend the type's ranges in the settings, such as vlan_ranges, and restart. `baryon audit
            --resource network` shows who took them.

      - alert: BaryonCertificateEnding
        expr: baryon_certificate_expiry_timestamp_seconds - time() < 30 * 86400
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: >-
            The certificate {{ $labels.name }} of a {{ $labels.holder }} ends in {{ $value | humanizeDuration
            }}
          action: >-
            Renew it with `baryon pki controller --replace` or `baryon pki node --replace`, copy it there, and
            restart what uses it. See docs/operate/hardening.md.
