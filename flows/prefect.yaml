# Deploys the audit to a work pool. docs/operating.md has the commands.
# Workers need recourse-audit installed, and must see the directory below.
name: recourse-audit

pull:
  - prefect.deployments.steps.set_working_directory:
      directory: "{{ $RECOURSE_AUDIT_DIRECTORY }}"

deployments:
  - name: nightly
    entrypoint: recourse_flows.flow.scheduled_audit
    parameters:
      audit: data/taiwan.toml # relative to that directory
      reports: reports/nightly
    schedules:
      - cron: "0 2 * * *"
        timezone: UTC
    concurrency_limit: 1
    work_pool:
      name: audits
      job_variables:
        env: # Prefect is imported before the flow can switch its telemetry off
          DO_NOT_TRACK: "1"
          PREFECT_SERVER_ANALYTICS_ENABLED: "false"
          PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"
          PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS: "false"
