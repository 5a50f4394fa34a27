featureGates:
  MultiKueueClusterProfile: true
multiKueue:
  clusterProfile:
    accessProviders:
      # The name that GKE's ClusterProfiles give in their status.
      - name: google
        execConfig:
          apiVersion: client.authentication.k8s.io/v1beta1
          command: /auth/gke-gcloud-auth-plugin
          # Kueue's image has no gcloud for the plugin to call.
          args: [--use_application_default_credentials]
          interactiveMode: Never
