<domain type="kvm">
  <name>golden</name>
  <uuid>0f1e2d3c-4b5a-4978-8695-a4b3c2d1e0f9</uuid>
  <metadata>
    <app:note xmlns:app="urn:example:app" kept="yes">R&amp;D</app:note>
    <nsev:guest xmlns:nsev="urn:nsev:guest:1" l1="untrusted" variant="sev-es" attestation="none">
      <nsev:rendered stack="upstream" mechanism="virtualization" variant="sev-es">
        <nsev:change what="loader" value="/usr/share/ovmf/OVMF.fd"/>
        <nsev:change what="memballoon" value="none" was="virtio"/>
        <nsev:change what="locked" value="yes"/>
        <nsev:change what="cpu-model" value="qemu64"/>
        <nsev:change what="rdrand" value="require"/>
        <nsev:change what="launch-security" value="sev-es policy=0xf"/>
      </nsev:rendered>
    </nsev:guest>
  </metadata>
  <!-- Comments are kept too. -->
  <memory unit="GiB">2</memory>
  <memoryBacking>
    <locked/>
  </memoryBacking>
  <vcpu>2</vcpu>
  <os>
    <type arch="x86_64" machine="q35">hvm</type>
    <loader readonly="yes" type="rom">/usr/share/ovmf/OVMF.fd</loader>
    <kernel>/boot/vmlinuz</kernel>
  </os>
  <cpu check="none">
    <model>qemu64</model>
    <feature policy="require" name="rdrand"/>
  </cpu>
  <devices>
    <emulator>/usr/bin/qemu-system-x86_64</emulator>
    <memballoon model="none"/>
  </devices>
  <launchSecurity type="sev">
    <policy>0x000f</policy>
  </launchSecurity>
</domain>
