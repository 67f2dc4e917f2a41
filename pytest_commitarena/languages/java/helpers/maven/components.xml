<!-- Tells Maven of the parts of our extension. -->
<component-set>
  <components>
    <component>
      <role>org.apache.maven.AbstractMavenLifecycleParticipant</role>
      <role-hint>commitarena</role-hint>
      <implementation>commitarena.WithoutChecks</implementation>
    </component>
    <component>
      <role>org.apache.maven.eventspy.EventSpy</role>
      <role-hint>commitarena</role-hint>
      <implementation>commitarena.Recorder</implementation>
    </component>
  </components>
</component-set>
