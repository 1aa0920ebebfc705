<domain type="qemu">
  <name>golden</name>
  <uuid>0f1e2d3c-4b5a-4978-8695-a4b3c2d1e0f9</uuid>
  <metadata>
    <app:note xmlns:app="urn:example:app" kept="yes">R&amp;D</app:note>
    <nsev:guest xmlns:nsev="urn:nsev:guest:1" l1="trusted" variant="sev-snp" attestation="none">
      <nsev:rendered stack="rehearsal" mechanism="passthrough" variant="sev-snp">
        <nsev:change what="type" value="qemu" was="kvm"/>
        <nsev:change what="memballoon" value="none" was="virtio"/>
        <nsev:change what="qemu-arguments" value="-object authz-simple,id=nsev0,identity=rehearsal:passthrough:sev-snp -readconfig /run/nsev/guests/0f1e2d3c-4b5a-4978-8695-a4b3c2d1e0f9.cfg"/>
      </nsev:rendered>
    </nsev:guest>
  </metadata>
  <!-- Comments are kept too. -->
  <memory unit="GiB">2</memory>
  <vcpu>2</vcpu>
  <os>
    <type arch="x86_64" machine="q35">hvm</type>
    <kernel>/boot/vmlinuz</kernel>
  </os>
  <devices>
    <emulator>/usr/bin/qemu-system-x86_64</emulator>
    <memballoon model="none"/>
  </devices>
  <qemu:commandline xmlns:qemu="http://libvirt.org/schemas/domain/qemu/1.0">
    <qemu:arg value="-object"/>
    <qemu:arg value="authz-simple,id=nsev0,identity=rehearsal:passthrough:sev-snp"/>
    <qemu:arg value="-readconfig"/>
    <qemu:arg value="/run/nsev/guests/0f1e2d3c-4b5a-4978-8695-a4b3c2d1e0f9.cfg"/>
  </qemu:commandline>
</domain>
