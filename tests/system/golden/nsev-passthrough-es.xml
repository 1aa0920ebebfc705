<domain type="kvm">
  <name>golden</name>
  <uuid>0f1e2d3c-4b5a-4978-8695-a4b3c2d1e0f9</uuid>
  <metadata>
    <app:note xmlns:app="urn:example:app" kept="yes">R&amp;D</app:note>
    <nsev:guest xmlns:nsev="urn:nsev:guest:1" l1="trusted" variant="sev-es" attestation="none">
      <nsev:rendered stack="nsev" mechanism="passthrough" variant="sev-es">
        <nsev:change what="emulator" value="/usr/bin/nsev-qemu-system-x86_64" was="/usr/bin/qemu-system-x86_64"/>
        <nsev:change what="loader" value="/usr/share/nsev/passthrough.bin"/>
        <nsev:change what="memballoon" value="none" was="virtio"/>
        <nsev:change what="locked" value="yes"/>
        <nsev:change what="acpi" value="yes"/>
        <nsev:change what="cpu-model" value="qemu64"/>
        <nsev:change what="rdrand" value="require"/>
        <nsev:change what="qemu-arguments" value="-object sev-passthrough-guest,id=nsev0,variant=sev-es -machine confidential-guest-support=nsev0"/>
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
    <loader readonly="yes" type="rom">/usr/share/nsev/passthrough.bin</loader>
    <kernel>/boot/vmlinuz</kernel>
  </os>
  <features>
    <acpi/>
  </features>
  <cpu check="none">
    <model>qemu64</model>
    <feature policy="require" name="rdrand"/>
  </cpu>
  <devices>
    <emulator>/usr/bin/nsev-qemu-system-x86_64</emulator>
    <memballoon model="none"/>
  </devices>
  <qemu:commandline xmlns:qemu="http://libvirt.org/schemas/domain/qemu/1.0">
    <qemu:arg value="-object"/>
    <qemu:arg value="sev-passthrough-guest,id=nsev0,variant=sev-es"/>
    <qemu:arg value="-machine"/>
    <qemu:arg value="confidential-guest-support=nsev0"/>
  </qemu:commandline>
</domain>
